func.func @main(%arg0: tensor<1x65x65x3xf32>, %arg1: tensor<3x3x3x24xf32>, %arg2: tensor<3x3x24x40xf32>) -> tensor<1x40xf32> {
  %a = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {pad = [[1, 1], [1, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x65x65x3xf32>, tensor<3x3x3x24xf32>) -> tensor<1x65x65x24xf32>
  %o = stablehlo.constant dense<0.0> : tensor<1x65x65x24xf32>
  %b = stablehlo.maximum %a, %o : tensor<1x65x65x24xf32>
  %c = stablehlo.convolution(%b, %arg2) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 2]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x65x65x24xf32>, tensor<3x3x24x40xf32>) -> tensor<1x32x32x40xf32>
  %z = stablehlo.constant dense<0.0> : tensor<f32>
  %r = stablehlo.reduce(%c init: %z) applies stablehlo.add across dimensions = [1, 2] : (tensor<1x32x32x40xf32>, tensor<f32>) -> tensor<1x40xf32>
  return %r : tensor<1x40xf32>
}

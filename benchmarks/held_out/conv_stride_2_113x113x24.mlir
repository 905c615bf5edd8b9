func.func @main(%arg0: tensor<1x113x113x24xf32>, %arg1: tensor<3x3x24x48xf32>) -> tensor<1x56x56x48xf32> {
  %r = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 2]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x113x113x24xf32>, tensor<3x3x24x48xf32>) -> tensor<1x56x56x48xf32>
  return %r : tensor<1x56x56x48xf32>
}

func.func @main(%arg0: tensor<1x96x30x30xf32>, %arg1: tensor<80x96x3x3xf32>) -> tensor<1x80x28x28xf32> {
  %r = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x96x30x30xf32>, tensor<80x96x3x3xf32>) -> tensor<1x80x28x28xf32>
  return %r : tensor<1x80x28x28xf32>
}

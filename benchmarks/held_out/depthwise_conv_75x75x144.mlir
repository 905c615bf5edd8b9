func.func @main(%arg0: tensor<1x75x75x144xf32>, %arg1: tensor<5x5x1x144xf32>) -> tensor<1x71x71x144xf32> {
  %r = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 144 : i64} : (tensor<1x75x75x144xf32>, tensor<5x5x1x144xf32>) -> tensor<1x71x71x144xf32>
  return %r : tensor<1x71x71x144xf32>
}

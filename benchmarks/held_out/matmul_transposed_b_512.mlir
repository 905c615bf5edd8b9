func.func @main(%arg0: tensor<256x768xf32>, %arg1: tensor<512x768xf32>) -> tensor<256x512xf32> {
  %r = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [1] : (tensor<256x768xf32>, tensor<512x768xf32>) -> tensor<256x512xf32>
  return %r : tensor<256x512xf32>
}

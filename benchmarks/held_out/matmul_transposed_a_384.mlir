func.func @main(%arg0: tensor<640x384xf32>, %arg1: tensor<640x320xf32>) -> tensor<384x320xf32> {
  %r = stablehlo.dot_general %arg0, %arg1, contracting_dims = [0] x [0] : (tensor<640x384xf32>, tensor<640x320xf32>) -> tensor<384x320xf32>
  return %r : tensor<384x320xf32>
}

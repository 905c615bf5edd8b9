func.func @main(%arg0: tensor<1531xf32>, %arg1: tensor<1531x2039xf32>) -> tensor<2039xf32> {
  %r = stablehlo.dot_general %arg0, %arg1, contracting_dims = [0] x [0] : (tensor<1531xf32>, tensor<1531x2039xf32>) -> tensor<2039xf32>
  return %r : tensor<2039xf32>
}

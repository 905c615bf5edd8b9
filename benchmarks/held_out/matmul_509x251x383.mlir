func.func @main(%arg0: tensor<509x383xf32>, %arg1: tensor<383x251xf32>) -> tensor<509x251xf32> {
  %r = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0] : (tensor<509x383xf32>, tensor<383x251xf32>) -> tensor<509x251xf32>
  return %r : tensor<509x251xf32>
}

func.func @main(%arg0: tensor<24x61x53xf32>, %arg1: tensor<24x53x47xf32>) -> tensor<24x61x47xf32> {
  %r = stablehlo.dot_general %arg0, %arg1, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (tensor<24x61x53xf32>, tensor<24x53x47xf32>) -> tensor<24x61x47xf32>
  return %r : tensor<24x61x47xf32>
}

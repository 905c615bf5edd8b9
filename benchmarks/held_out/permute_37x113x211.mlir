func.func @main(%arg0: tensor<37x113x211xf32>) -> tensor<211x37x113xf32> {
  %r = stablehlo.transpose %arg0, dims = [2, 0, 1] : (tensor<37x113x211xf32>) -> tensor<211x37x113xf32>
  return %r : tensor<211x37x113xf32>
}

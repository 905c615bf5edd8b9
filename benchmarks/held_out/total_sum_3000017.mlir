func.func @main(%arg0: tensor<3000017xf32>) -> tensor<f32> {
  %z = stablehlo.constant dense<0.0> : tensor<f32>
  %r = stablehlo.reduce(%arg0 init: %z) applies stablehlo.add across dimensions = [0] : (tensor<3000017xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

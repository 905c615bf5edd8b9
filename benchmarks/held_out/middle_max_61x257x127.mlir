func.func @main(%arg0: tensor<61x257x127xf32>) -> tensor<61x127xf32> {
  %z = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %r = stablehlo.reduce(%arg0 init: %z) applies stablehlo.maximum across dimensions = [1] : (tensor<61x257x127xf32>, tensor<f32>) -> tensor<61x127xf32>
  return %r : tensor<61x127xf32>
}

func.func @main(%arg0: tensor<331x1279xf32>, %arg1: tensor<1279xf32>) -> tensor<331x1279xf32> {
  %z = stablehlo.constant dense<0.0> : tensor<f32>
  %q = stablehlo.multiply %arg0, %arg0 : tensor<331x1279xf32>
  %s = stablehlo.reduce(%q init: %z) applies stablehlo.add across dimensions = [1] : (tensor<331x1279xf32>, tensor<f32>) -> tensor<331xf32>
  %i = stablehlo.rsqrt %s : tensor<331xf32>
  %b = stablehlo.broadcast_in_dim %i, dims = [0] : (tensor<331xf32>) -> tensor<331x1279xf32>
  %g = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<1279xf32>) -> tensor<331x1279xf32>
  %n = stablehlo.multiply %arg0, %b : tensor<331x1279xf32>
  %r = stablehlo.multiply %n, %g : tensor<331x1279xf32>
  return %r : tensor<331x1279xf32>
}

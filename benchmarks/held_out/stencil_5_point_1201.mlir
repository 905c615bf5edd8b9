func.func @main(%arg0: tensor<1201x1201xf32>) -> tensor<1199x1199xf32> {
  %s0 = stablehlo.slice %arg0 [1:1200, 1:1200] : (tensor<1201x1201xf32>) -> tensor<1199x1199xf32>
  %s1 = stablehlo.slice %arg0 [0:1199, 1:1200] : (tensor<1201x1201xf32>) -> tensor<1199x1199xf32>
  %t1 = stablehlo.add %s0, %s1 : tensor<1199x1199xf32>
  %s2 = stablehlo.slice %arg0 [2:1201, 1:1200] : (tensor<1201x1201xf32>) -> tensor<1199x1199xf32>
  %t2 = stablehlo.add %t1, %s2 : tensor<1199x1199xf32>
  %s3 = stablehlo.slice %arg0 [1:1200, 0:1199] : (tensor<1201x1201xf32>) -> tensor<1199x1199xf32>
  %t3 = stablehlo.add %t2, %s3 : tensor<1199x1199xf32>
  %s4 = stablehlo.slice %arg0 [1:1200, 2:1201] : (tensor<1201x1201xf32>) -> tensor<1199x1199xf32>
  %t4 = stablehlo.add %t3, %s4 : tensor<1199x1199xf32>
  %k = stablehlo.constant dense<0.125> : tensor<1199x1199xf32>
  %r = stablehlo.multiply %t4, %k : tensor<1199x1199xf32>
  return %r : tensor<1199x1199xf32>
}

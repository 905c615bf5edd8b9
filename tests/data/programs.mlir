// Each part is compiled by IREE, and run by IREE and by us on the same random arguments.

// strided, dilated and grouped convolutions
func.func @main(%x: tensor<2x9x9x4xf32>, %k: tensor<3x3x2x6xf32>, %d: tensor<3x3x1x4xf32>) -> (tensor<2x5x4x6xf32>, tensor<2x15x15x4xf32>) {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 2], pad = [[1, 1], [1, 1]], rhs_dilate = [1, 2]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<2x9x9x4xf32>, tensor<3x3x2x6xf32>) -> tensor<2x5x4x6xf32>
  %1 = stablehlo.convolution(%x, %d) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {lhs_dilate = [2, 2]} {batch_group_count = 1 : i64, feature_group_count = 4 : i64} : (tensor<2x9x9x4xf32>, tensor<3x3x1x4xf32>) -> tensor<2x15x15x4xf32>
  return %0, %1 : tensor<2x5x4x6xf32>, tensor<2x15x15x4xf32>
}
// -----
// pooling and padding
func.func @main(%x: tensor<1x8x8x3xf32>, %v: tensor<f32>) -> (tensor<1x4x4x3xf32>, tensor<1x16x7x3xf32>) {
  %0 = "stablehlo.reduce_window"(%x, %v) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %m = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %m : tensor<f32>
  }) {window_dimensions = array<i64: 1, 3, 3, 1>, window_strides = array<i64: 1, 2, 2, 1>, padding = dense<[[0, 0], [1, 0], [0, 1], [0, 0]]> : tensor<4x2xi64>} : (tensor<1x8x8x3xf32>, tensor<f32>) -> tensor<1x4x4x3xf32>
  %1 = stablehlo.pad %x, %v, low = [0, 1, -2, 0], high = [0, 0, 1, 0], interior = [0, 1, 0, 0] : (tensor<1x8x8x3xf32>, tensor<f32>) -> tensor<1x16x7x3xf32>
  return %0, %1 : tensor<1x4x4x3xf32>, tensor<1x16x7x3xf32>
}
// -----
// gathers
func.func @main(%x: tensor<6x5xf32>, %i: tensor<4x2xi32>) -> tensor<4x2x3xf32> {
  %0 = "stablehlo.gather"(%x, %i) {dimension_numbers = #stablehlo.gather<offset_dims = [1, 2], start_index_map = [0, 1], index_vector_dim = 1>, slice_sizes = array<i64: 2, 3>} : (tensor<6x5xf32>, tensor<4x2xi32>) -> tensor<4x2x3xf32>
  return %0 : tensor<4x2x3xf32>
}
// -----
// bits, classes and precision
func.func @main(%x: tensor<9xf32>, %i: tensor<8xi32>) -> (tensor<9xi1>, tensor<9xf32>, tensor<8xi32>, tensor<8x4xi8>, tensor<9xf32>, tensor<8xi32>) {
  %0 = stablehlo.is_finite %x : (tensor<9xf32>) -> tensor<9xi1>
  %1 = stablehlo.reduce_precision %x, format = e5m3 : tensor<9xf32>
  %2 = stablehlo.popcnt %i : tensor<8xi32>
  %3 = stablehlo.bitcast_convert %i : (tensor<8xi32>) -> tensor<8x4xi8>
  %4 = chlo.erfc %x : tensor<9xf32> -> tensor<9xf32>
  %5 = stablehlo.power %i, %2 : tensor<8xi32>
  return %0, %1, %2, %3, %4, %5 : tensor<9xi1>, tensor<9xf32>, tensor<8xi32>, tensor<8x4xi8>, tensor<9xf32>, tensor<8xi32>
}
// -----
// branches
func.func @main(%x: tensor<4xf32>, %i: tensor<i32>) -> tensor<4xf32> {
  %0 = "stablehlo.case"(%i) ({
    %a = stablehlo.negate %x : tensor<4xf32>
    stablehlo.return %a : tensor<4xf32>
  }, {
    stablehlo.return %x : tensor<4xf32>
  }, {
    %b = stablehlo.cbrt %x : tensor<4xf32>
    stablehlo.return %b : tensor<4xf32>
  }) : (tensor<i32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
// -----
// a switch on the host
func.func @main(%x: tensor<4xf32>, %i: tensor<i32>) -> tensor<4xf32> {
  %n = tensor.extract %i[] : tensor<i32>
  %k = arith.index_cast %n : i32 to index
  %0 = scf.index_switch %k -> tensor<4xf32>
  case 1 {
    %a = arith.negf %x : tensor<4xf32>
    scf.yield %a : tensor<4xf32>
  }
  default {
    %b = math.absf %x : tensor<4xf32>
    scf.yield %b : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}
// -----
// random bits
func.func @main(%s: tensor<4xi32>) -> (tensor<4xi32>, tensor<3x5xi32>) {
  %0:2 = "stablehlo.rng_bit_generator"(%s) {rng_algorithm = #stablehlo<rng_algorithm PHILOX>} : (tensor<4xi32>) -> (tensor<4xi32>, tensor<3x5xi32>)
  return %0#0, %0#1 : tensor<4xi32>, tensor<3x5xi32>
}
// -----
// complex numbers
func.func @main(%x: tensor<3x4xf32>, %y: tensor<3x4xf32>) -> (tensor<3x4xf32>, tensor<3x4xcomplex<f32>>, tensor<2x4xcomplex<f32>>) {
  %z = stablehlo.complex %x, %y : tensor<3x4xcomplex<f32>>
  %e = stablehlo.exponential %z : tensor<3x4xcomplex<f32>>
  %q = stablehlo.divide %e, %z : tensor<3x4xcomplex<f32>>
  %0 = stablehlo.abs %q : (tensor<3x4xcomplex<f32>>) -> tensor<3x4xf32>
  %1 = stablehlo.slice %z [1:3, 0:4] : (tensor<3x4xcomplex<f32>>) -> tensor<2x4xcomplex<f32>>
  return %0, %q, %1 : tensor<3x4xf32>, tensor<3x4xcomplex<f32>>, tensor<2x4xcomplex<f32>>
}
// -----
// dynamic shapes
func.func @main(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>) -> (tensor<?x?xf32>, tensor<?xf32>, tensor<?x?xf32>) {
  %v = stablehlo.constant dense<1.5> : tensor<f32>
  %0 = stablehlo.concatenate %x, %y, dim = 1 : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %1 = stablehlo.reduce(%0 init: %v) applies stablehlo.minimum across dimensions = [0] : (tensor<?x?xf32>, tensor<f32>) -> tensor<?xf32>
  %2 = stablehlo.pad %x, %v, low = [1, 2], high = [0, 1], interior = [0, 0] : (tensor<?x?xf32>, tensor<f32>) -> tensor<?x?xf32>
  return %0, %1, %2 : tensor<?x?xf32>, tensor<?xf32>, tensor<?x?xf32>
}
// -----
// TOSA
func.func @main(%x: tensor<1x6x6x3xf32>, %i: tensor<5xi8>, %t: tensor<256xi8>) -> (tensor<1x3x3x3xf32>, tensor<1x6x6xi32>, tensor<5xi8>, tensor<1x6x6x3xf32>) {
  %z = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %0 = "tosa.avg_pool2d"(%x, %z, %z) {acc_type = f32, kernel = array<i64: 3, 3>, pad = array<i64: 1, 0, 1, 0>, stride = array<i64: 2, 2>} : (tensor<1x6x6x3xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x3x3x3xf32>
  %1 = "tosa.argmax"(%x) {axis = 3 : i32} : (tensor<1x6x6x3xf32>) -> tensor<1x6x6xi32>
  %2 = tosa.table %i, %t : (tensor<5xi8>, tensor<256xi8>) -> tensor<5xi8>
  %3 = "tosa.reverse"(%x) {axis = 1 : i32} : (tensor<1x6x6x3xf32>) -> tensor<1x6x6x3xf32>
  return %0, %1, %2, %3 : tensor<1x3x3x3xf32>, tensor<1x6x6xi32>, tensor<5xi8>, tensor<1x6x6x3xf32>
}
// -----
// Torch, whose functions take fences
func.func @main(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3,4],f32> {
  %0 = torch.aten.tanh %x : !torch.vtensor<[3,4],f32> -> !torch.vtensor<[3,4],f32>
  return %0 : !torch.vtensor<[3,4],f32>
}
// -----
// narrow types
func.func @main(%x: tensor<4x8xf32>, %i: tensor<4xi8>) -> (tensor<4x4xf32>, tensor<4x8xf32>, tensor<8xi32>) {
  %b = arith.truncf %x : tensor<4x8xf32> to tensor<4x8xbf16>
  %0 = stablehlo.dot_general %b, %b, contracting_dims = [1] x [1] : (tensor<4x8xbf16>, tensor<4x8xbf16>) -> tensor<4x4xf32>
  %e = arith.truncf %x : tensor<4x8xf32> to tensor<4x8xf8E4M3FN>
  %k = util.optimization_barrier %e : tensor<4x8xf8E4M3FN>
  %1 = arith.extf %k : tensor<4x8xf8E4M3FN> to tensor<4x8xf32>
  %n = flow.tensor.bitcast %i : tensor<4xi8> -> tensor<8xi4>
  %2 = arith.extui %n : tensor<8xi4> to tensor<8xi32>
  return %0, %1, %2 : tensor<4x4xf32>, tensor<4x8xf32>, tensor<8xi32>
}
// -----
// scalars and strided slices
func.func @main(%x: tensor<6x6xf32>) -> (tensor<3x2xf32>, tensor<2xf32>, tensor<6x6xf32>) {
  %c1 = arith.constant 1 : index
  %0 = tensor.extract_slice %x[0, 1] [3, 2] [2, 3] : tensor<6x6xf32> to tensor<3x2xf32>
  %a = tensor.extract %x[%c1, %c1] : tensor<6x6xf32>
  %b = math.exp %a : f32
  %1 = tensor.from_elements %a, %b : tensor<2xf32>
  %2 = tensor.insert_slice %0 into %x[1, 0] [3, 2] [2, 2] : tensor<3x2xf32> into tensor<6x6xf32>
  return %0, %1, %2 : tensor<3x2xf32>, tensor<2xf32>, tensor<6x6xf32>
}

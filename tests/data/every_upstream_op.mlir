// Each upstream op that the reader defines, with every optional part of its syntax and a `tag`
// attribute, followed by valid forms that stay opaque.
#semi = affine_map<(d0)[s0, s1] -> (s0 * s1 - d0 * 3 + (d0 + s0) floordiv 4 - (d0 mod 2) - 7)>
#pair = affine_map<(d0) -> (-d0 + 5, (d0 + 1) ceildiv 3)>
!square = tensor<4x4xf32>

memref.global "private" constant @table : memref<2xf32> = dense<[-0.0, 0x7FC00001]> {tag}
memref.global @blank : memref<2xi32> = uninitialized alignment = 64
memref.global "private" constant @blob : memref<2xi32> = dense_resource<weights>
func.func private @declared(i32 {a.b}, f32) -> (i32 {a.c})
util.func private @imported(%a: !square {a.b}, %b: i32) -> (%a, i32)
util.func public @tied(%a: !square) -> %a as tensor<16xf32> attributes {inlining_policy = #util.inline.never} {
  %0 = tensor.collapse_shape %a [[0, 1]] {tag} : !square into tensor<16xf32>
  util.return %0 : tensor<16xf32>
}

func.func @scalars(%n: i32 {a.b}, %f: f32, %i: index, %v: vector<4xf32>, %w: vector<4xi32>) attributes {no_inline} {
  %0 = arith.constant {tag} 0xFF800000 : f32
  %1 = arith.constant dense<0xFF800000> : tensor<2xf32>
  %2 = arith.constant dense<[[0.0, -0.0], [1.0e-45, 0x7FC00000]]> : tensor<2x2xf32>
  %3 = arith.constant dense<[true, false, true]> : vector<3xi1>
  %4 = arith.constant dense<[-8, 7, 15]> : tensor<3xi4>
  %5 = arith.constant dense<[(1.0, -2.5), (0.0, -0.0)]> : tensor<2xcomplex<f32>>
  %6 = arith.constant dense<[1.5, 0x7FC0]> : tensor<2xbf16>
  %7 = arith.constant dense<> : tensor<0xf32>
  %8 = arith.constant 5.960460e-08 : f16
  %9 = arith.constant 0.1 : f64
  %10 = arith.constant 16777216.0 : f32
  %11 = arith.constant dense<"0x0100000002000000"> : tensor<2xi32>
  %12 = arith.constant dense<[448.0, -0.5]> : tensor<2xf8E4M3FN>
  %13 = arith.constant 18446744073709551615 : i64
  %14 = arith.constant sparse<[[0]], [1.0]> : tensor<4xf32>
  %15 = arith.constant dense_resource<weights> : tensor<2xi32>
  %16 = arith.constant 0x7FFF : f16
  %17 = arith.constant -1.5 : bf16
  %20 = arith.addi %n, %n overflow<nsw, nuw> {tag} : i32
  %21 = arith.trunci %w overflow<nsw> {tag} : vector<4xi32> to vector<4xi8>
  %22 = arith.extui %n nneg : i32 to i64
  %23 = arith.divsi %n, %n exact {tag} : i32
  %24 = arith.index_castui %n nneg {tag} : i32 to index
  %25 = arith.cmpf olt, %v, %v fastmath<nnan,ninf> {tag} : vector<4xf32>
  %26 = arith.cmpi ult, %w, %w {tag} : vector<4xi32>
  %27 = arith.select %25, %v, %v {tag} : vector<4xi1>, vector<4xf32>
  %28 = arith.sitofp %w : vector<4xi32> to vector<4xf32>
  %29 = arith.truncf %f fastmath<fast> : f32 to f16
  %30 = arith.remf %f, %f fastmath<contract> {tag} : f32
  %31 = arith.negf %f fastmath<nsz> {tag} : f32
  %32:2 = arith.mulsi_extended %n, %n {tag} : i32
  %33, %34 = arith.addui_extended %32#0, %32#1 : i32, i1
  %35 = math.exp %v fastmath<afn> {tag} : vector<4xf32>
  %36 = math.fma %f, %f, %f fastmath<fast> {tag} : f32
  %37 = math.fpowi %f, %n {tag} : f32, i32
  %38 = math.ctlz %w {tag} : vector<4xi32>
  %39 = affine.apply #semi(%i)[%i, %i] {tag}
  %40 = affine.max #pair(%i)
  %41:2 = affine.delinearize_index %i into (4, %i) : index, index
  %42 = arith.addf %f, %f downward : f32
  %43 = vector.reduction <add>, %v, %f fastmath<reassoc> {tag} : vector<4xf32> into f32
  %44 = vector.broadcast %f {tag} : f32 to vector<2x4xf32>
  %45 = vector.extract %44[1, %i] {tag} : f32 from vector<2x4xf32>
  %46 = vector.fma %v, %v, %v {tag} : vector<4xf32>
  %47 = vector.step : vector<4xindex>
  %48 = func.call @declared(%n, %f) {tag} : (i32, f32) -> i32
  %49 = builtin.unrealized_conversion_cast %n : i32 to ui32 {tag}
  %50 = util.assume.int %i[<umin = 0, umax = 8, udiv = 4>, <udiv = 2>] : index {tag}
  %51 = util.optimization_barrier {tag} %n : i32
  return {tag}
}

func.func @control(%i: index, %n: i32, %c: i1) {
  %0 = scf.for %j = %n to %n step %n iter_args(%sum = %i) -> index : i32 {
    scf.yield {tag} %sum : index
  } {tag}
  scf.for %j = %i to %i step %i {
    vector.print %j : index
  }
  scf.for unsigned %j = %n to %n step %n : i32 {
  }
  %1 = scf.if %c -> i32 {
    scf.yield %n : i32
  } else {
    scf.yield %n : i32
  } {tag}
  scf.if %c {
  }
  scf.while : () -> () {
    scf.condition(%c) {tag}
  } do {
    scf.yield
  } attributes {tag}
  scf.forall (%a, %b) in (4, %i) {
    %sum = arith.addi %a, %b : index
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  %2 = scf.index_switch %i -> i32
  case 2 {
    scf.yield %n : i32
  }
  default {
    scf.yield %n : i32
  }
  cf.assert %c, "never \22so\22" {tag}
  cf.br ^second {tag}
^third(%late: i32):
  %3 = arith.addi %4, %late : i32
  return
^second:
  %4 = arith.addi %n, %n : i32
  cf.cond_br %c, ^third(%4 : i32), ^fourth {tag}
^fourth:
  cf.cond_br %c weights([1, 2]), ^second, ^third(%n : i32)
}

func.func @memrefs(%m: memref<4x?xf32>, %bytes: memref<64xi8>, %i: index, %f: f32, %mask: vector<4xi1>) {
  %0 = memref.load %m[%i, %i] alignment(16) nontemporal(true) invariant(true) {tag} : memref<4x?xf32>
  memref.store %f, %m[%i, %i] alignment(16) {tag} : memref<4x?xf32>
  %1 = memref.alloc(%i) alignment = 64 {tag} : memref<4x?xf32>
  %2 = memref.alloca() : memref<8xf32, #gpu.address_space<workgroup>>
  %3 = vector.load %m[%i, %i] alignment = 16 nontemporal = true {tag} : memref<4x?xf32>, vector<4xf32>
  vector.store %3, %m[%i, %i] : memref<4x?xf32>, vector<4xf32>
  %4 = memref.assume_alignment %m, 64 {tag} : memref<4x?xf32>
  %5 = memref.subview %m[1, %i] [1, %i] [1, 2] {tag} : memref<4x?xf32> to memref<?xf32, strided<[2], offset: ?>>
  %6 = memref.cast %m {tag} : memref<4x?xf32> to memref<?x?xf32>
  %7 = memref.collapse_shape %m [[0, 1]] {tag} : memref<4x?xf32> into memref<?xf32>
  %8 = memref.expand_shape %7 [[0, 1]] output_shape [%i, 2] {tag} : memref<?xf32> into memref<?x2xf32>
  %9 = memref.dim {tag} %m, %i : memref<4x?xf32>
  %10 = memref.get_global @table : memref<2xf32> {tag}
  %11 = memref.reinterpret_cast %m to offset: [%i], sizes: [2, %i], strides: [%i, 1] {tag} : memref<4x?xf32> to memref<2x?xf32, strided<[?, 1], offset: ?>>
  %12 = memref.view %bytes[%i][%i] {tag} : memref<64xi8> to memref<?xf32>
  %13 = vector.transfer_read %m[%i, %i], %f, %mask {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>, tag} : memref<4x?xf32>, vector<4xf32>
  vector.transfer_write %13, %m[%i, %i] {tag} : vector<4xf32>, memref<4x?xf32>
  memref.copy %m, %1 {tag} : memref<4x?xf32> to memref<4x?xf32>
  linalg.fill ins(%f : f32) outs(%1 : memref<4x?xf32>)
  memref.dealloc %1 {tag} : memref<4x?xf32>
  return
}

func.func @tensors(%t: !square, %row: tensor<4xf32>, %image: tensor<1x9x9x2xf32>, %filter: tensor<2x2x2x3xf32>, %i: index, %f: f32) {
  %0 = tensor.empty(%i) {tag} : tensor<?x4xf32>
  %1 = tensor.dim {tag} %0, %i : tensor<?x4xf32>
  %2 = tensor.extract %t[%i, %i] {tag} : !square
  %3 = tensor.insert %f into %t[%i, %i] {tag} : !square
  %4 = tensor.extract_slice %t[%i, 0] [1, 2] [1, 2] {tag} : !square to tensor<2xf32>
  %5 = tensor.insert_slice %4 into %t[%i, 0] [1, 2] [1, 2] {tag} : tensor<2xf32> into !square
  %6 = tensor.cast %t {tag} : !square to tensor<?x4xf32>
  %7 = tensor.expand_shape %6 [[0], [1, 2]] output_shape [%i, 2, 2] {tag} : tensor<?x4xf32> into tensor<?x2x2xf32>
  %8 = tensor.concat dim(0) %t, %6 {tag} : (!square, tensor<?x4xf32>) -> tensor<?x4xf32>
  %9 = tensor.from_elements %f, %f {tag} : tensor<2xf32>
  %10 = tensor.splat %f[%i] {tag} : tensor<?xf32>
  %11 = tensor.pad %row nofold low[1] high[%i] {
  ^bb0(%j: index):
    tensor.yield %f {tag} : f32
  } {tag} : tensor<4xf32> to tensor<?xf32>
  %12 = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>] {tag} ins(%t, %t : !square, !square) outs(%t : !square) -> !square
  %13 = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%t, %t : !square, !square) outs(%t : !square) -> !square
  %14 = linalg.transpose ins(%t : !square) outs(%t : !square) permutation = [1, 0] {tag}
  %15 = linalg.broadcast ins(%row : tensor<4xf32>) outs(%t : !square) dimensions = [1]
  %16 = linalg.reduce ins(%t : !square) outs(%row : tensor<4xf32>) dimensions = [0] {tag}
    (%a: f32, %b: f32) {
      %less = arith.subf %b, %a : f32
      %more = arith.addf %less, %a : f32
      linalg.yield %more : f32
    }
  %17 = linalg.reduce { arith.addf } ins(%t : !square) outs(%row : tensor<4xf32>) dimensions = [0]
  %18 = linalg.softmax {tag} dimension(1) ins(%t : !square) outs(%t : !square) -> !square
  %tiles = tensor.empty() : tensor<2x2x3x2xf32>
  %19 = linalg.pack %t padding_value(%f : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [3, 2] into %tiles {tag} : !square -> tensor<2x2x3x2xf32>
  %20 = linalg.unpack %19 inner_dims_pos = [0, 1] inner_tiles = [3, 2] into %t : tensor<2x2x3x2xf32> -> !square
  %features = tensor.empty() : tensor<1x4x4x3xf32>
  %21 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%image, %filter : tensor<1x9x9x2xf32>, tensor<2x2x2x3xf32>) outs(%features : tensor<1x4x4x3xf32>) -> tensor<1x4x4x3xf32>
  %22:2 = linalg.generic {doc = "two", indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (3 - d0)>], iterator_types = ["parallel"]} outs(%row, %row : tensor<4xf32>, tensor<4xf32>) attrs = {tag} {
  ^bb0(%a: f32, %b: f32):
    %j = linalg.index 0 {tag} : index
    linalg.yield %b, %a : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  %23 = linalg.map ins(%t : !square) outs(%t : !square)
    (%a: f32, %unused: f32) {
      %twice = arith.addf %a, %a : f32
      linalg.yield %twice : f32
    }
  return
}

func.func @vectors(%m: memref<8x8xf32>, %t: tensor<8x8xf32>, %i: index, %v: vector<4xf32>, %k: vector<4xi1>, %x: vector<4xi32>, %w: vector<4x4xf32>, %f: f32, %s: vector<[4]xf32>) {
  %0 = vector.maskedload %m[%i, %i], %k, %v alignment = 8 {tag} : memref<8x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%i, %i], %k, %v alignment = 8 : memref<8x8xf32>, vector<4xi1>, vector<4xf32>
  %1 = vector.expandload %m[%i, %i], %k, %v alignment = 8 : memref<8x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.compressstore %m[%i, %i], %k, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32>
  %2 = vector.gather %m[%i, %i] [%x], %k, %v alignment = 8 : memref<8x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%i, %i] [%x], %k, %v alignment = 8 : memref<8x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  %3 = vector.scatter %t[%i, %i] [%x], %k, %v : tensor<8x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> -> tensor<8x8xf32>
  %result, %accumulated_value = vector.scan <add>, %w, %v reduction_dim = 1, inclusive = true {tag} : vector<4x4xf32>, vector<4xf32>
  %4 = vector.outerproduct %v, %v, %w {kind = #vector.kind<mul>, tag} : vector<4xf32>, vector<4xf32>
  %5 = vector.outerproduct %v, %f : vector<4xf32>, f32
  %6 = vector.constant_mask [1, 2] {tag} : vector<4x4xi1>
  %7 = vector.extract_strided_slice %w offsets = [1], sizes = [2], strides = [1] {tag} : vector<4x4xf32> to vector<2x4xf32>
  %8 = vector.insert_strided_slice %v, %w offsets = [1, 0], strides = [1] {tag} : vector<4xf32> into vector<4x4xf32>
  %9 = vector.contract {fastmath = #arith.fastmath<reassoc>, indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"], kind = #vector.kind<add>} %v, %v, %f {tag} : vector<4xf32>, vector<4xf32> into f32
  %10 = vector.mask %k, %v { vector.transfer_read %m[%i, %i], %f : memref<8x8xf32>, vector<4xf32> } {tag} : vector<4xi1> -> vector<4xf32>
  vector.mask %k { vector.transfer_write %v, %m[%i, %i] : vector<4xf32>, memref<8x8xf32> } : vector<4xi1>
  %11 = vector.mask %k, %v { vector.yield %v : vector<4xf32> } : vector<4xi1> -> vector<4xf32>
  %12 = vector.transpose %w, [1, 0] {tag} : vector<4x4xf32> to vector<4x4xf32>
  %13 = vector.shuffle %v, %v [0, -1] {tag} : vector<4xf32>, vector<4xf32>
  %14 = vector.insert %f, %w [%i, -1] {tag} : f32 into vector<4x4xf32>
  %15:4 = vector.to_elements %v {tag} : vector<4xf32>
  %16 = vector.from_elements %f, %f {tag} : vector<2xf32>
  %17 = vector.interleave %v, %v {tag} : vector<4xf32> -> vector<8xf32>
  %resultEven, %resultOdd = vector.deinterleave %v {tag} : vector<4xf32> -> vector<2xf32>
  %18 = ub.poison {tag} : f32
  %19 = vector.step : vector<4xi32>
  %20 = llvm.inline_asm asm_dialect = intel "vblendps $0, $1, $2, 0x33", "=x,x,x" %v, %v : (vector<4xf32>, vector<4xf32>) -> vector<4xf32>
  %21 = vector.multi_reduction <add>, %w, %v {tag} [1] : vector<4x4xf32> to vector<4xf32>
  %22 = vector.outerproduct %s, %s : vector<[4]xf32>, vector<[4]xf32>
  %23 = arith.addf %22, %22 : vector<[4]x[4]xf32>
  %24 = vector.shape_cast %w {tag} : vector<4x4xf32> to vector<16xf32>
  %25 = vector.bitcast %v {tag} : vector<4xf32> to vector<8xi16>
  return
}

{-#
  dialect_resources: {
    builtin: {
      weights: "0x040000000100000002000000"
    }
  }
#-}

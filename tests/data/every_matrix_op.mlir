!lhs = !gpu.mma_matrix<16x16xf16, "AOp">
!rhs = !gpu.mma_matrix<16x16xf16, "BOp">
!acc = !gpu.mma_matrix<16x16xf16, "COp">
#scalar = affine_map<() -> ()>
#layout = #iree_vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [4], element_tile = [1], subgroup_strides = [0], thread_strides = [1]>

func.func @amd(%f: f32, %i: i32, %a: vector<4xf16>, %c: vector<16xf32>, %h: vector<16xf16>, %b: vector<16xi8>, %n: vector<8xi32>, %places: vector<4xi8>, %x: index, %global: memref<128xf16>, %shared: memref<128xf16, 3>) {
  %0 = amdgpu.mfma 32x32x8 %a * %a + %c : vector<4xf16>, vector<4xf16>, vector<16xf32>
  %1 = amdgpu.mfma blocks(4) 16x16x4 %a * %a + %c abid(1) blgp(bcast_first_32) cbsz(1) : vector<4xf16>, vector<4xf16>, vector<16xf32>
  %2 = amdgpu.wmma 16x16x16 %b * %b + %n unsignedA unsignedB clamp : vector<16xi8>, vector<16xi8>, vector<8xi32>
  %3 = amdgpu.wmma 16x16x16 %h * %h + %h subwordOffset(1) : vector<16xf16>, vector<16xf16>, vector<16xf16>
  %4 = amdgpu.dpp %f %f row_shr(1 : i32) row_mask(3) bank_mask(2) bound_ctrl(true) : f32
  %5 = amdgpu.dpp %f %f quad_perm([1 : i32, 0 : i32, 3 : i32, 2 : i32]) : f32
  %6 = amdgpu.dpp %f %f row_mirror(unit) : f32
  %7 = amdgpu.swizzle_bitmode %f 31 0 4 : f32
  %8 = amdgpu.permlane_swap %f 16 bound_ctrl(true) : f32
  %9 = rocdl.readfirstlane %f : f32
  %10 = rocdl.readlane %f, %i : (f32, i32) -> f32
  %11 = rocdl.permlanex16 %f, %f, %i, %i, true, false : f32, i32
  %dense = vector.shuffle %a, %a [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xf16>, vector<4xf16>
  %12 = amdgpu.sparse_mfma 32x32x16 %a * %dense + %c sparse(%places : vector<4xi8>) abid(1) : vector<4xf16>, vector<8xf16>, vector<16xf32>
  amdgpu.gather_to_lds async %global[%x], %shared[%x] : vector<2xf16>, memref<128xf16>, memref<128xf16, 3>
  %13 = amdgpu.transpose_load %shared[%x] : memref<128xf16, 3> -> vector<4xf16>
  amdgpu.sched_barrier allow = valu|salu
  amdgpu.lds_barrier
  amdgpu.memory_counter_wait load(1) ds(0)
  rocdl.barrier
  rocdl.s.barrier
  rocdl.s.setprio 1
  rocdl.s.waitcnt 0
  rocdl.iglp.opt 0
  rocdl.sched.barrier none
  rocdl.sched.group.barrier valu, 1, 0
  return
}

func.func @nvidia(%x: index, %shared: memref<32x32xf16, 3>, %global: memref<32x32xf16>, %a: vector<2x1xf32>, %b: vector<1x1xf32>, %c: vector<2x2xf32>) {
  %0 = nvgpu.mma.sync(%a, %b, %c) mmaShape = [16, 8, 4] tf32Enabled : (vector<2x1xf32>, vector<1x1xf32>, vector<2x2xf32>) -> vector<2x2xf32>
  %1 = nvgpu.ldmatrix %shared[%x, %x] numTiles = 4 transpose = true : memref<32x32xf16, 3> -> vector<4x2xf16>
  %2 = nvgpu.device_async_copy %global[%x, %x], %shared[%x, %x], 8, %x bypassL1 : memref<32x32xf16> to memref<32x32xf16, 3>
  %3 = nvgpu.device_async_create_group %2
  nvgpu.device_async_wait %3 numGroups = 1
  return
}

func.func @opaque_matrices(%x: index, %m: memref<32x32xf16>, %h: f16) {
  %0 = gpu.subgroup_mma_load_matrix %m[%x, %x] leadDimension 32 transpose : memref<32x32xf16> -> !lhs
  %1 = gpu.subgroup_mma_load_matrix %m[%x, %x] leadDimension 32 : memref<32x32xf16> -> !rhs
  %2 = gpu.subgroup_mma_constant_matrix %h : !acc
  %3 = gpu.subgroup_mma_compute %0, %1, %2 a_transpose : !lhs, !rhs -> !acc
  %4 = gpu.subgroup_mma_elementwise addf %3, %2 : (!acc, !acc) -> !acc
  gpu.subgroup_mma_store_matrix %4, %m[%x, %x] leadDimension 32 : !acc, memref<32x32xf16>
  return
}

func.func @iree(%x: index, %m: memref<32x32xf16>, %t: tensor<16x16xf16>, %u: tensor<16x16xf32>, %a: vector<4xf16>, %c: vector<4xf32>, %rows: vector<4xindex>, %mask: vector<4xi1>, %h: f16, %best: vector<f32>, %place: vector<i32>) {
  %0 = iree_codegen.inner_tiled ins(%t, %t) outs(%u) <indexing_maps = [#scalar, #scalar, #scalar], iterator_types = [], kind = #iree_gpu.mma_layout<MFMA_F32_16x16x16_F16, col_major = true>, semantics = #iree_gpu.mma_semantics<distributed = false, opaque = true>, permutations = [array<i64: 0, 1>, array<i64: 1, 0>, array<i64: 0, 1>]> {note} : tensor<16x16xf16>, tensor<16x16xf16> into tensor<16x16xf32>
  %1 = iree_codegen.inner_tiled ins(%a, %a) outs(%c) <indexing_maps = [#scalar, #scalar, #scalar], iterator_types = [], kind = #iree_gpu.data_tiled_mma_layout<intrinsic = MFMA_F32_16x16x16_F16, subgroups_n = 2, operands_interleaving_intrinsics_k = [0, 1]>, semantics = #iree_gpu.mma_semantics<distributed = true, opaque = true>> : vector<4xf16>, vector<4xf16> into vector<4xf32>
  %2 = iree_vector_ext.to_layout %a to layout(#layout) <shared_memory_conversion = #iree_gpu.derived_thread_config> : vector<4xf16>
  %3 = iree_vector_ext.to_simt %2 : vector<4xf16> -> vector<1x1x1xf16>
  %4 = iree_vector_ext.to_simd %3 : vector<1x1x1xf16> -> vector<4xf16>
  %5 = iree_vector_ext.transfer_gather %m[%x, %x] [%rows : vector<4xindex>], %h, %mask <indexing_maps = [affine_map<(d0)[s0] -> (s0, 0)>, affine_map<(d0)[s0] -> (d0)>, affine_map<(d0)[s0] -> (d0)>]> : memref<32x32xf16>, vector<4xf16>, vector<4xi1>
  %6 = iree_vector_ext.transfer_scatter %a into %t[%x, %x] [%rows : vector<4xindex>] <indexing_maps = [affine_map<(d0)[s0] -> (s0, 0)>, affine_map<(d0)[s0] -> (d0)>]> : vector<4xf16>, tensor<16x16xf16> -> tensor<16x16xf16>
  %7:2 = iree_vector_ext.arg_compare dimension(0) ins(%c : vector<4xf32>) inits(%best, %place : vector<f32>, vector<i32>) index_base(%x : index) {
  ^bb0(%p: f32, %q: f32):
    %wins = arith.cmpf ogt, %p, %q : f32
    iree_vector_ext.yield %wins : i1
  } -> vector<f32>, vector<i32>
  return
}

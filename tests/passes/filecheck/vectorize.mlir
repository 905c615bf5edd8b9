// PASSES: kernel-generalize,kernel-relax-sums,kernel-vectorize{vector_bits=256 registers=16 cache_bytes=1048576 workers=4}

#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>

// Eight f32 fill a vector of 256 bits.
// CHECK-LABEL: func.func @whole_vectors()
// CHECK: scf.for %[[I:.*]] = %c0 to %c64 step %c8
// CHECK-NEXT: %[[X:.*]] = kernel.load %in[%[[I]]] steps [1] valid [8]
// CHECK-NEXT: %[[Y:.*]] = math.absf %[[X]] : vector<8xf32>
// CHECK-NEXT: kernel.store %[[Y]], %out[%[[I]]] steps [1] valid [8]
func.func @whole_vectors() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) : memref<64xf32>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<64xf32>
  linalg.abs ins(%in : memref<64xf32>) outs(%out : memref<64xf32>)
  return
}

// The last vector is only partly valid.
// CHECK-LABEL: func.func @ragged()
// CHECK: scf.for %[[I:.*]] = %c0 to %c61 step %c4
// CHECK-NEXT: %[[REST:.*]] = arith.subi %c61, %[[I]]
// CHECK-NEXT: %[[VALID:.*]] = arith.minsi %[[REST]], %c4
// CHECK-NEXT: kernel.load %in[%[[I]]] steps [1] valid [%[[VALID]]]
// CHECK: kernel.store %{{.*}}, %out[%[[I]]] steps [1] valid [%[[VALID]]]
func.func @ragged() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) : memref<61xf64>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<61xf64>
  linalg.abs ins(%in : memref<61xf64>) outs(%out : memref<61xf64>)
  return
}

// A short float sum keeps its order.
// CHECK-LABEL: func.func @short_sum()
// CHECK-NOT: vector<
// CHECK: scf.for %{{.*}} = %c0 to %c64 step %c1 iter_args
// CHECK: arith.addf %{{[a-z0-9]+}}, %{{[a-z0-9]+}} : f32
func.func @short_sum() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) : memref<64xf32>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<f32>
  linalg.reduce { arith.addf } ins(%in : memref<64xf32>) outs(%out : memref<f32>) dimensions = [0]
  return
}

// Integers add in any order. Lanes past the end keep their partial sums.
// CHECK-LABEL: func.func @integer_sum()
// CHECK: iter_args(%[[OLD:.*]] = %{{.*}}) -> (vector<16xi32>)
// CHECK: %[[NEW:.*]] = arith.addi %[[OLD]],
// CHECK-NEXT: %[[MASK:.*]] = vector.create_mask
// CHECK-NEXT: arith.select %[[MASK]], %[[NEW]], %[[OLD]]
// CHECK: vector.reduction <add>
func.func @integer_sum() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) : memref<61xi32>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<i32>
  linalg.reduce { arith.addi } ins(%in : memref<61xi32>) outs(%out : memref<i32>) dimensions = [0]
  return
}

// A long float sum is taken in blocks. Each starts from -0, and is added to the output.
// CHECK-LABEL: func.func @long_sum()
// CHECK: %[[ZEROS:.*]] = arith.constant dense<-0.0
// CHECK: scf.for %{{.*}} = %c0 to %c1000000 step %c4096
// CHECK: %[[BLOCK:.*]] = scf.for {{.*}} iter_args(%{{.*}} = %[[ZEROS]])
// CHECK: %[[OLD:.*]] = memref.load %out[]
// CHECK-NEXT: %[[NEW:.*]] = vector.reduction <add>, %[[BLOCK]], %[[OLD]]
// CHECK-NEXT: memref.store %[[NEW]], %out[]
func.func @long_sum() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) : memref<1000000xf32>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<f32>
  linalg.reduce { arith.addf } ins(%in : memref<1000000xf32>) outs(%out : memref<f32>) dimensions = [0]
  return
}

// A tile of the result stays in registers for the whole reduction.
// CHECK-LABEL: func.func @matmul()
// CHECK: scf.for %[[J:.*]] = %c0 to %c64 step %c16
// CHECK-NEXT: scf.for %[[I:.*]] = %c0 to %c24 step %c6
// CHECK-NEXT: %[[START:.*]] = kernel.load %c[%[[I]], %[[J]]] steps [1, 0, 0, 1] valid [6, 16]
// CHECK-NEXT: %[[SUM:.*]] = scf.for %[[K:.*]] = %c0 to %c32 step %c1 iter_args(%{{.*}} = %[[START]])
// CHECK-NEXT: kernel.load %a[%[[I]], %[[K]]] steps [1, 0, 0, 0]
// CHECK-NEXT: kernel.load %b[%[[K]], %[[J]]] steps [0, 0, 0, 1]
// CHECK-NOT: kernel.store
// CHECK: scf.yield
// CHECK: kernel.store %[[SUM]], %c[%[[I]], %[[J]]]
func.func @matmul() {
  %a = hal.interface.binding.subspan layout(#layout) binding(0) : memref<24x32xf32>
  %b = hal.interface.binding.subspan layout(#layout) binding(1) : memref<32x64xf32>
  %c = hal.interface.binding.subspan layout(#layout) binding(2) : memref<24x64xf32>
  linalg.matmul ins(%a, %b : memref<24x32xf32>, memref<32x64xf32>) outs(%c : memref<24x64xf32>)
  return
}

// PASSES: kernel-generalize,kernel-bufferize

#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>

// A result is computed straight into its subspan.
// CHECK-LABEL: func.func @direct()
// CHECK-NOT: memref.alloc
// CHECK: linalg.generic {{.*}} ins(%in : memref<8x8xf32>) outs(%out : memref<8x8xf32>)
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @direct() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8x8xf32>>
  %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>> -> tensor<8x8xf32>
  %e = tensor.empty() : tensor<8x8xf32>
  %r = linalg.exp ins(%x : tensor<8x8xf32>) outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>
  iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : tensor<8x8xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8x8xf32>>
  return
}

// Only a result that is not stored needs an allocation.
// CHECK-LABEL: func.func @temporary()
// CHECK: %[[T:.*]] = memref.alloc() : memref<8x8xf32>
// CHECK-NEXT: ins(%in : {{.*}}) outs(%[[T]] :
// CHECK-NOT: memref.alloc
// CHECK: ins(%[[T]] : {{.*}}) outs(%out :
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @temporary() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8x8xf32>>
  %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>> -> tensor<8x8xf32>
  %e = tensor.empty() : tensor<8x8xf32>
  %t = linalg.exp ins(%x : tensor<8x8xf32>) outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>
  %r = linalg.abs ins(%t : tensor<8x8xf32>) outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>
  iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : tensor<8x8xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8x8xf32>>
  return
}

// An elementwise op reads each element before it writes it, so it can work in place.
// CHECK-LABEL: func.func @in_place()
// CHECK-NOT: memref.alloc
// CHECK: ins(%io : memref<8x8xf32>) outs(%io : memref<8x8xf32>)
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @in_place() {
  %io = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>>
  %x = iree_tensor_ext.dispatch.tensor.load %io, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>> -> tensor<8x8xf32>
  %e = tensor.empty() : tensor<8x8xf32>
  %r = linalg.exp ins(%x : tensor<8x8xf32>) outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>
  iree_tensor_ext.dispatch.tensor.store %r, %io, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : tensor<8x8xf32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>>
  return
}

// A transpose would overwrite elements that it has yet to read.
// CHECK-LABEL: func.func @transpose_in_place()
// CHECK: %[[T:.*]] = memref.alloc()
// CHECK-NEXT: ins(%io : {{.*}}) outs(%[[T]] :
// CHECK: ins(%[[T]] : {{.*}}) outs(%io :
func.func @transpose_in_place() {
  %io = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>>
  %x = iree_tensor_ext.dispatch.tensor.load %io, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>> -> tensor<8x8xf32>
  %e = tensor.empty() : tensor<8x8xf32>
  %r = linalg.transpose ins(%x : tensor<8x8xf32>) outs(%e : tensor<8x8xf32>) permutation = [1, 0]
  iree_tensor_ext.dispatch.tensor.store %r, %io, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : tensor<8x8xf32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>>
  return
}

// A loaded tensor keeps its value when its subspan is overwritten.
// CHECK-LABEL: func.func @swap()
// CHECK: ins(%a : {{.*}}) outs(%[[OLD_A:[0-9]+]] :
// CHECK: outs(%a :
// CHECK: ins(%[[OLD_A]] :
func.func @swap() {
  %a = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>>
  %b = hal.interface.binding.subspan layout(#layout) binding(1) : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>>
  %x = iree_tensor_ext.dispatch.tensor.load %a, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>> -> tensor<8x8xf32>
  %y = iree_tensor_ext.dispatch.tensor.load %b, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>> -> tensor<8x8xf32>
  iree_tensor_ext.dispatch.tensor.store %y, %a, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : tensor<8x8xf32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>>
  iree_tensor_ext.dispatch.tensor.store %x, %b, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : tensor<8x8xf32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>>
  return
}

// A `tensor.empty` whose elements are read is filled with zeros.
// CHECK-LABEL: func.func @sum_into_empty()
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: outs(%out : memref<8xf32>)
// CHECK: linalg.yield %[[ZERO]]
// CHECK: "reduction"]} ins(%in : memref<8x8xf32>) outs(%out : memref<8xf32>)
func.func @sum_into_empty() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>
  %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>> -> tensor<8x8xf32>
  %e = tensor.empty() : tensor<8xf32>
  %r = linalg.reduce { arith.addf } ins(%x : tensor<8x8xf32>) outs(%e : tensor<8xf32>) dimensions = [1]
  iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0], sizes = [8], strides = [1] : tensor<8xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>
  return
}

// A constant becomes a global.
// CHECK-LABEL: func.func @constant()
// CHECK: %[[TABLE:.*]] = memref.get_global @constant_0 : memref<3xi32>
// CHECK-NEXT: ins(%[[TABLE]] : memref<3xi32>) outs(%out :
func.func @constant() {
  %out = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<3xi32>>
  %r = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0], sizes = [3], strides = [1] : tensor<3xi32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<3xi32>>
  return
}

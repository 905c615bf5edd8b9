// PASSES: kernel-generalize,kernel-distribute{vector_bits=256 registers=16 cache_bytes=1048576 workers=4}

#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>

// Both ops run on one tile of whole rows, and 16 tiles of 32 rows cover the tensor.
// CHECK-LABEL: hal.executable public @fused
// CHECK: hal.return %c16, %c1, %c1
// CHECK: attributes {kernel.scheduled}
// CHECK: scf.for %[[TILE:.*]] = %{{.*}} to %c16 step
// CHECK-NEXT: %[[ROW:.*]] = arith.muli %[[TILE]], %c32
// CHECK-NEXT: load %in, offsets = [%[[ROW]], 0], sizes = [32, 512]
// CHECK: math.exp
// CHECK-NOT: scf.for
// CHECK: math.absf
// CHECK: store %{{.*}}, %out, offsets = [%[[ROW]], 0], sizes = [32, 512]
hal.executable @fused {
  hal.executable.variant @cpu target(<"llvm-cpu", "embedded-elf-x86_64">) {
    hal.executable.export @fused ordinal(0) layout(#layout)
    builtin.module {
      func.func @fused() {
        %in = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<512x512xf32>>
        %out = hal.interface.binding.subspan layout(#layout) binding(1) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<512x512xf32>>
        %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 0], sizes = [512, 512], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<512x512xf32>> -> tensor<512x512xf32>
        %e = tensor.empty() : tensor<512x512xf32>
        %t = linalg.exp ins(%x : tensor<512x512xf32>) outs(%e : tensor<512x512xf32>) -> tensor<512x512xf32>
        %r = linalg.abs ins(%t : tensor<512x512xf32>) outs(%e : tensor<512x512xf32>) -> tensor<512x512xf32>
        iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0, 0], sizes = [512, 512], strides = [1, 1] : tensor<512x512xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<512x512xf32>>
        return
      }
    }
  }
}

// The last tile is cut to what remains.
// CHECK-LABEL: hal.executable public @ragged
// CHECK: scf.for %[[TILE:.*]] =
// CHECK-NEXT: %[[AT:.*]] = arith.muli %[[TILE]], %[[FULL:c[0-9]+]]
// CHECK-NEXT: %[[REST:.*]] = arith.subi %c100003, %[[AT]]
// CHECK-NEXT: %[[SIZE:.*]] = arith.minsi %[[REST]], %[[FULL]]
// CHECK-NEXT: load %in, offsets = [%[[AT]]], sizes = [%[[SIZE]]]
// CHECK: store %{{.*}}, %out, offsets = [%[[AT]]], sizes = [%[[SIZE]]]
hal.executable @ragged {
  hal.executable.variant @cpu target(<"llvm-cpu", "embedded-elf-x86_64">) {
    hal.executable.export @ragged ordinal(0) layout(#layout)
    builtin.module {
      func.func @ragged() {
        %in = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<100003xf32>>
        %out = hal.interface.binding.subspan layout(#layout) binding(1) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<100003xf32>>
        %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [100003], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<100003xf32>> -> tensor<100003xf32>
        %e = tensor.empty() : tensor<100003xf32>
        %r = linalg.abs ins(%x : tensor<100003xf32>) outs(%e : tensor<100003xf32>) -> tensor<100003xf32>
        iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0], sizes = [100003], strides = [1] : tensor<100003xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<100003xf32>>
        return
      }
    }
  }
}

// A reduction loop is never cut.
// CHECK-LABEL: hal.executable public @row_sums
// CHECK: load %in, offsets = [%[[ROW:.*]], 0], sizes = [64, 512]
// CHECK: store %{{.*}}, %out, offsets = [%[[ROW]]], sizes = [64]
hal.executable @row_sums {
  hal.executable.variant @cpu target(<"llvm-cpu", "embedded-elf-x86_64">) {
    hal.executable.export @row_sums ordinal(0) layout(#layout)
    builtin.module {
      func.func @row_sums() {
        %in = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<512x512xf32>>
        %out = hal.interface.binding.subspan layout(#layout) binding(1) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<512xf32>>
        %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 0], sizes = [512, 512], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<512x512xf32>> -> tensor<512x512xf32>
        %e = tensor.empty() : tensor<512xf32>
        %r = linalg.reduce { arith.addf } ins(%x : tensor<512x512xf32>) outs(%e : tensor<512xf32>) dimensions = [1]
        iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0], sizes = [512], strides = [1] : tensor<512xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<512xf32>>
        return
      }
    }
  }
}

// One tile would overwrite what another reads, so there is only one.
// CHECK-LABEL: hal.executable public @transpose_in_place
// CHECK: hal.return %c1, %c1, %c1
// CHECK: scf.for %{{.*}} to %c1 step
// CHECK: load %io, offsets = [0, 0], sizes = [512, 512]
hal.executable @transpose_in_place {
  hal.executable.variant @cpu target(<"llvm-cpu", "embedded-elf-x86_64">) {
    hal.executable.export @transpose_in_place ordinal(0) layout(#layout)
    builtin.module {
      func.func @transpose_in_place() {
        %io = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<512x512xf32>>
        %x = iree_tensor_ext.dispatch.tensor.load %io, offsets = [0, 0], sizes = [512, 512], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<512x512xf32>> -> tensor<512x512xf32>
        %e = tensor.empty() : tensor<512x512xf32>
        %r = linalg.transpose ins(%x : tensor<512x512xf32>) outs(%e : tensor<512x512xf32>) permutation = [1, 0]
        iree_tensor_ext.dispatch.tensor.store %r, %io, offsets = [0, 0], sizes = [512, 512], strides = [1, 1] : tensor<512x512xf32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<512x512xf32>>
        return
      }
    }
  }
}

// A kernel that uses its workgroup's id is left as written.
// CHECK-LABEL: hal.executable public @by_author
// CHECK-NOT: count(
// CHECK-NOT: kernel.scheduled
// CHECK-NOT: scf.for
// CHECK: store %r, %out, offsets = [%id], sizes = [1]
hal.executable @by_author {
  hal.executable.variant @cpu target(<"llvm-cpu", "embedded-elf-x86_64">) {
    hal.executable.export @by_author ordinal(0) layout(#layout)
    builtin.module {
      func.func @by_author() {
        %id = hal.interface.workgroup.id[0] : index
        %out = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>
        %r = arith.constant dense<1.0> : tensor<1xf32>
        iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [%id], sizes = [1], strides = [1] : tensor<1xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>
        return
      }
    }
  }
}

#executable_target_embedded_elf_x86_64 = #hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", {cpu = "generic", cpu_features = "", data_layout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128", iree.encoding.resolver = #iree_cpu.cpu_encoding_resolver<>, max_stack_allocation_size = 32768 : i64, native_vector_size = 16 : i64, target_triple = "x86_64-unknown-unknown-eabi-elf"}>
#pipeline_layout = #hal.pipeline.layout<constants = 3, bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">, #hal.pipeline.binding<storage_buffer, Indirect>], flags = Indirect>
#map = affine_map<(d0) -> (d0)>
builtin.module attributes {stream.affinity.default = #hal.device.affinity<@__device_0>} {
  util.global private @__device_0 = #hal.device.target<"local", [#hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", {cpu = "generic", cpu_features = "", data_layout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128", iree.encoding.resolver = #iree_cpu.cpu_encoding_resolver<>, max_stack_allocation_size = 32768 : i64, native_vector_size = 16 : i64, target_triple = "x86_64-unknown-unknown-eabi-elf"}>]> : !hal.device
  hal.executable private @scale_dispatch_0 {
    hal.executable.variant public @embedded_elf_x86_64 target(#executable_target_embedded_elf_x86_64) {
      hal.executable.export public @scale_dispatch_0_elementwise_D_f32 ordinal(0) layout(#pipeline_layout) count(%arg0: !hal.device, %arg1: index) -> (index, index, index) {
        %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%arg1)
        hal.return %x, %y, %z : index, index, index
      }
      builtin.module {
        func.func @scale_dispatch_0_elementwise_D_f32() {
          %c32_i64 = arith.constant 32 : i64
          %c0 = arith.constant 0 : index
          %0 = hal.interface.constant.load layout(#pipeline_layout) ordinal(0) : i32
          %1 = hal.interface.constant.load layout(#pipeline_layout) ordinal(1) : i32
          %2 = hal.interface.constant.load layout(#pipeline_layout) ordinal(2) : i32
          %3 = arith.extui %0 : i32 to i64
          %4 = arith.extui %1 : i32 to i64
          %5 = arith.shli %4, %c32_i64 : i64
          %6 = arith.ori %3, %5 : i64
          %7 = arith.index_castui %6 : i64 to index
          %8 = arith.bitcast %2 : i32 to f32
          %9 = util.assume.int %7<umin = 0, umax = 18014398509481982, udiv = 2> : index
          %10 = iree_tensor_ext.dispatch.workload.ordinal %9, 0 : index
          %11 = hal.interface.binding.subspan layout(#pipeline_layout) binding(0) alignment(64) offset(%c0) flags("ReadOnly|Indirect") : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>{%10}
          %12 = hal.interface.binding.subspan layout(#pipeline_layout) binding(1) alignment(64) offset(%c0) flags(Indirect) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?xf32>>{%10}
          %13 = iree_tensor_ext.dispatch.tensor.load %11, offsets = [0], sizes = [%10], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>{%10} -> tensor<?xf32>
          %14 = tensor.empty(%10) : tensor<?xf32>
          %15 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%13 : tensor<?xf32>) outs(%14 : tensor<?xf32>) {
          ^bb0(%in: f32, %out: f32):
            %16 = arith.mulf %in, %8 : f32
            linalg.yield %16 : f32
          } -> tensor<?xf32>
          iree_tensor_ext.dispatch.tensor.store %15, %12, offsets = [0], sizes = [%10], strides = [1] : tensor<?xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?xf32>>{%10}
          func.return
        }
      }
    }
  }
  util.func public @scale(%arg0: !hal.buffer_view, %arg1: f32) -> (!hal.buffer_view, i32) attributes {iree.abi.stub, iree.reflection = {iree.abi.declaration = "sync func @scale(%input0: tensor<?x2xf32>, %input1: f32) -> (%output0: tensor<?x2xf32>, %output1: i32)"}} {
    %c32_i64 = arith.constant 32 : i64
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %c2 = arith.constant 2 : index
    %0 = hal.buffer_view.dim<%arg0 : !hal.buffer_view>[0] : index
    %element_type_f32 = hal.element_type<f32> : i32
    %dense_row_major = hal.encoding_type<dense_row_major> : i32
    hal.buffer_view.assert<%arg0 : !hal.buffer_view> message("input0") shape([%0, %c2]) type(%element_type_f32) encoding(%dense_row_major)
    %1 = arith.muli %0, %c8 : index
    %2 = stream.tensor.import on(#hal.device.affinity<@__device_0>) %arg0 : !hal.buffer_view -> tensor<?x2xf32>{%0} in !stream.resource<external>{%1}
    %3 = arith.muli %0, %c2 overflow<nsw> : index
    %result, %result_timepoint = stream.resource.alloca uninitialized on(#hal.device.affinity<@__device_0>) : !stream.resource<external>{%1} => !stream.timepoint
    %4 = arith.index_castui %3 : index to i64
    %5 = arith.index_castui %3 : index to i32
    %6 = arith.shrui %4, %c32_i64 : i64
    %7 = arith.trunci %6 : i64 to i32
    %8 = arith.bitcast %arg1 : f32 to i32
    %9 = stream.cmd.execute on(#hal.device.affinity<@__device_0>) await(%result_timepoint) => with(%2 as %arg2: !stream.resource<external>{%1}, %result as %arg3: !stream.resource<external>{%1}) {
      stream.cmd.dispatch @scale_dispatch_0::@embedded_elf_x86_64::@scale_dispatch_0_elementwise_D_f32[%3](%5, %7, %8 : i32, i32, i32) {
        ro %arg2[%c0 for %1] : !stream.resource<external>{%1},
        wo %arg3[%c0 for %1] : !stream.resource<external>{%1}
      }
    } => !stream.timepoint
    %10 = arith.fptosi %arg1 : f32 to i32
    %11 = stream.timepoint.await %9 => %result : !stream.resource<external>{%1}
    %12 = stream.tensor.export on(#hal.device.affinity<@__device_0>) %11 : tensor<?x2xf32>{%0} in !stream.resource<external>{%1} -> !hal.buffer_view
    util.return %12, %10 : !hal.buffer_view, i32
  }
}

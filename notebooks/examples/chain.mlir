// Four matmuls with a dynamic number of rows, as IREE 3.14 prints them at --compile-to=executable-sources.
#executable_target_embedded_elf_x86_64 = #hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", {cpu = "generic", cpu_features = "", data_layout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128", iree.encoding.resolver = #iree_cpu.cpu_encoding_resolver<>, max_stack_allocation_size = 32768 : i64, native_vector_size = 16 : i64, target_triple = "x86_64-unknown-unknown-eabi-elf"}>
#pipeline_layout = #hal.pipeline.layout<constants = 6, bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">, #hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">, #hal.pipeline.binding<storage_buffer, Indirect>], flags = Indirect>
builtin.module attributes {stream.affinity.default = #hal.device.affinity<@__device_0>} {
  util.global private @__device_0 = #hal.device.target<"local", [#hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", {cpu = "generic", cpu_features = "", data_layout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128", iree.encoding.resolver = #iree_cpu.cpu_encoding_resolver<>, max_stack_allocation_size = 32768 : i64, native_vector_size = 16 : i64, target_triple = "x86_64-unknown-unknown-eabi-elf"}>]> : !hal.device
  hal.executable private @chain_dispatch_0 {
    hal.executable.variant public @embedded_elf_x86_64 target(#executable_target_embedded_elf_x86_64) {
      hal.executable.export public @chain_dispatch_0_matmul_Dx8x8_f32 ordinal(0) layout(#pipeline_layout) count(%arg0: !hal.device, %arg1: index) -> (index, index, index) {
        %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%arg1)
        hal.return %x, %y, %z : index, index, index
      }
      builtin.module {
        func.func @chain_dispatch_0_matmul_Dx8x8_f32() {
          %c32_i64 = arith.constant 32 : i64
          %cst = arith.constant 0.000000e+00 : f32
          %c0 = arith.constant 0 : index
          %0 = hal.interface.constant.load layout(#pipeline_layout) ordinal(0) : i32
          %1 = hal.interface.constant.load layout(#pipeline_layout) ordinal(1) : i32
          %2 = hal.interface.constant.load layout(#pipeline_layout) ordinal(2) : i32
          %3 = hal.interface.constant.load layout(#pipeline_layout) ordinal(3) : i32
          %4 = hal.interface.constant.load layout(#pipeline_layout) ordinal(4) : i32
          %5 = hal.interface.constant.load layout(#pipeline_layout) ordinal(5) : i32
          %6 = arith.extui %0 : i32 to i64
          %7 = arith.extui %1 : i32 to i64
          %8 = arith.shli %7, %c32_i64 : i64
          %9 = arith.ori %6, %8 : i64
          %10 = arith.index_castui %9 {stream.alignment = 64 : index} : i64 to index
          %11 = arith.extui %2 : i32 to i64
          %12 = arith.extui %3 : i32 to i64
          %13 = arith.shli %12, %c32_i64 : i64
          %14 = arith.ori %11, %13 : i64
          %15 = arith.index_castui %14 {stream.alignment = 64 : index} : i64 to index
          %16 = arith.extui %4 : i32 to i64
          %17 = arith.extui %5 : i32 to i64
          %18 = arith.shli %17, %c32_i64 : i64
          %19 = arith.ori %16, %18 : i64
          %20 = arith.index_castui %19 : i64 to index
          %21:3 = util.assume.int %10[<umin = 0, umax = 0>, <umin = 0, umax = 0>, <umin = 0, umax = 288230376151711744, udiv = 64>, <umin = 0, umax = 0>], %15[<umin = 0, umax = 0>, <umin = 0, umax = 288230376151711744, udiv = 64>, <umin = 0, umax = 0>, <umin = 0, umax = 0>], %20<umin = 0, umax = 9007199254740991> : index, index, index
          %22 = hal.interface.binding.subspan layout(#pipeline_layout) binding(1) alignment(64) offset(%c0) flags("ReadOnly|Indirect") : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>>
          %23 = iree_tensor_ext.dispatch.workload.ordinal %21#2, 0 : index
          %24 = hal.interface.binding.subspan layout(#pipeline_layout) binding(0) alignment(64) offset(%21#0) flags("ReadOnly|Indirect") : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x8xf32>>{%23}
          %25 = hal.interface.binding.subspan layout(#pipeline_layout) binding(2) alignment(64) offset(%21#1) flags(Indirect) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?x8xf32>>{%23}
          %26 = iree_tensor_ext.dispatch.tensor.load %24, offsets = [0, 0], sizes = [%23, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x8xf32>>{%23} -> tensor<?x8xf32>
          %27 = iree_tensor_ext.dispatch.tensor.load %22, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>> -> tensor<8x8xf32>
          %28 = tensor.empty(%23) : tensor<?x8xf32>
          %29 = linalg.fill ins(%cst : f32) outs(%28 : tensor<?x8xf32>) -> tensor<?x8xf32>
          %30 = linalg.matmul ins(%26, %27 : tensor<?x8xf32>, tensor<8x8xf32>) outs(%29 : tensor<?x8xf32>) -> tensor<?x8xf32>
          iree_tensor_ext.dispatch.tensor.store %30, %25, offsets = [0, 0], sizes = [%23, 8], strides = [1, 1] : tensor<?x8xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?x8xf32>>{%23}
          func.return
        }
      }
    }
  }
  util.func public @chain(%arg0: !hal.buffer_view, %arg1: !hal.buffer_view) -> !hal.buffer_view attributes {iree.abi.stub, iree.reflection = {iree.abi.declaration = "sync func @chain(%input0: tensor<?x8xf32>, %input1: tensor<8x8xf32>) -> (%output0: tensor<?x8xf32>)"}} {
    %c32_i64 = arith.constant 32 : i64
    %c0_i32 = arith.constant 0 : i32
    %c64 = arith.constant 64 : index
    %c0 = arith.constant 0 : index
    %c256 = arith.constant 256 : index
    %c32 = arith.constant 32 : index
    %c8 = arith.constant 8 : index
    %0 = hal.buffer_view.dim<%arg0 : !hal.buffer_view>[0] : index
    %element_type_f32 = hal.element_type<f32> : i32
    %dense_row_major = hal.encoding_type<dense_row_major> : i32
    hal.buffer_view.assert<%arg0 : !hal.buffer_view> message("input0") shape([%0, %c8]) type(%element_type_f32) encoding(%dense_row_major)
    %1 = arith.muli %0, %c32 : index
    %2 = stream.tensor.import on(#hal.device.affinity<@__device_0>) %arg0 : !hal.buffer_view -> tensor<?x8xf32>{%0} in !stream.resource<external>{%1}
    hal.buffer_view.assert<%arg1 : !hal.buffer_view> message("input1") shape([%c8, %c8]) type(%element_type_f32) encoding(%dense_row_major)
    %3 = stream.tensor.import on(#hal.device.affinity<@__device_0>) %arg1 : !hal.buffer_view -> tensor<8x8xf32> in !stream.resource<external>{%c256}
    %result, %result_timepoint = stream.resource.alloca uninitialized on(#hal.device.affinity<@__device_0>) : !stream.resource<external>{%1} => !stream.timepoint
    %4 = util.align %1, %c64 : index
    %5 = arith.addi %4, %4 : index
    %result_0, %result_timepoint_1 = stream.resource.alloca uninitialized on(#hal.device.affinity<@__device_0>) : !stream.resource<transient>{%5} => !stream.timepoint
    %6 = stream.timepoint.join max(%result_timepoint, %result_timepoint_1) => !stream.timepoint
    %7 = arith.index_castui %0 : index to i64
    %8 = arith.index_castui %0 : index to i32
    %9 = arith.shrui %7, %c32_i64 : i64
    %10 = arith.trunci %9 : i64 to i32
    %11 = arith.index_castui %4 : index to i64
    %12 = arith.index_castui %4 : index to i32
    %13 = arith.shrui %11, %c32_i64 : i64
    %14 = arith.trunci %13 : i64 to i32
    %15 = stream.cmd.execute on(#hal.device.affinity<@__device_0>) await(%6) => with(%2 as %arg2: !stream.resource<external>{%1}, %3 as %arg3: !stream.resource<external>{%c256}, %result as %arg4: !stream.resource<external>{%1}, %result_0 as %arg5: !stream.resource<transient>{%5}) {
      stream.cmd.dispatch @chain_dispatch_0::@embedded_elf_x86_64::@chain_dispatch_0_matmul_Dx8x8_f32[%0](%c0_i32, %c0_i32, %c0_i32, %c0_i32, %8, %10 : i32, i32, i32, i32, i32, i32) {
        ro %arg2[%c0 for %1] : !stream.resource<external>{%1},
        ro %arg3[%c0 for %c256] : !stream.resource<external>{%c256},
        wo %arg5[%c0 for %5] : !stream.resource<transient>{%5}
      }
      stream.cmd.dispatch @chain_dispatch_0::@embedded_elf_x86_64::@chain_dispatch_0_matmul_Dx8x8_f32[%0](%c0_i32, %c0_i32, %12, %14, %8, %10 : i32, i32, i32, i32, i32, i32) {
        ro %arg5[%c0 for %5] : !stream.resource<transient>{%5},
        ro %arg3[%c0 for %c256] : !stream.resource<external>{%c256},
        wo %arg5[%c0 for %5] : !stream.resource<transient>{%5}
      }
      stream.cmd.dispatch @chain_dispatch_0::@embedded_elf_x86_64::@chain_dispatch_0_matmul_Dx8x8_f32[%0](%12, %14, %c0_i32, %c0_i32, %8, %10 : i32, i32, i32, i32, i32, i32) {
        ro %arg5[%c0 for %5] : !stream.resource<transient>{%5},
        ro %arg3[%c0 for %c256] : !stream.resource<external>{%c256},
        wo %arg5[%c0 for %5] : !stream.resource<transient>{%5}
      }
      stream.cmd.dispatch @chain_dispatch_0::@embedded_elf_x86_64::@chain_dispatch_0_matmul_Dx8x8_f32[%0](%c0_i32, %c0_i32, %c0_i32, %c0_i32, %8, %10 : i32, i32, i32, i32, i32, i32) {
        ro %arg5[%c0 for %5] : !stream.resource<transient>{%5},
        ro %arg3[%c0 for %c256] : !stream.resource<external>{%c256},
        wo %arg4[%c0 for %1] : !stream.resource<external>{%1}
      }
    } => !stream.timepoint
    %16 = stream.resource.dealloca on(#hal.device.affinity<@__device_0>) await(%15) => %result_0 : !stream.resource<transient>{%5} => !stream.timepoint
    %17 = stream.timepoint.await %16 => %result : !stream.resource<external>{%1}
    %18 = stream.tensor.export on(#hal.device.affinity<@__device_0>) %17 : tensor<?x8xf32>{%0} in !stream.resource<external>{%1} -> !hal.buffer_view
    util.return %18 : !hal.buffer_view
  }
}

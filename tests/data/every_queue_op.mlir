// Each op on devices, queues and command buffers, as IREE 3.14 spells it.
#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
module {
  util.global private @device = #hal.device.target<"local"> : !hal.device
  hal.executable private @kernels {
    hal.executable.variant public @elf target(<"llvm-cpu", "embedded-elf-x86_64">) {
      hal.executable.export public @scale ordinal(0) layout(#layout) count(%device: !hal.device, %size: index) -> (index, index, index) {
        %c1 = arith.constant 1 : index
        hal.return %size, %c1, %c1 : index, index, index
      }
    }
  }
  util.func public @main(%given: !hal.buffer) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c8 = arith.constant 8 : index
    %c16 = arith.constant 16 : index
    %c64 = arith.constant 64 : index
    %zero = arith.constant 0 : i64
    %ten = arith.constant 10 : i64
    %none = arith.constant 0 : i32
    %seven = arith.constant 7 : i32
    %forever = arith.constant -1 : i32
    %type = hal.memory_type<"DeviceVisible|DeviceLocal"> : i32
    %usage = hal.buffer_usage<"TransferSource|TransferTarget|Transfer"> : i32
    %bytes = util.buffer.constant : !util.buffer = "0123456789abcdef"
    %scope = util.buffer.constant : !util.buffer = "model"
    %key = util.buffer.constant : !util.buffer = "w"
    %count = hal.devices.count : index
    %device, %any = hal.device.resolve on(#hal.device.affinity<@device>) : !hal.device, i64
    %created = hal.executable.create device(%device : !hal.device) affinity(%any) target(@kernels::@elf) constants([%seven]) : !hal.executable
    %found = hal.executable.lookup device(%device : !hal.device) executable(@kernels) : !hal.executable
    %scale = hal.executable.lookup.function target(%found : !hal.executable) function(@kernels::@elf::@scale) : i64
    %x, %y, %z = hal.executable.calculate_workgroups device(%device : !hal.device) target(@kernels::@elf::@scale) workload([%c4]) : index, index, index
    %now = util.null : !hal.fence
    %f0 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    %scratch = hal.device.queue.alloca<%device : !hal.device> affinity(%any) wait(%now) signal(%f0) pool(%zero) type(%type) usage(%usage) flags(IndeterminateLifetime) : !hal.buffer{%c64}
    %f1 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    hal.device.queue.fill<%device : !hal.device> affinity(%any) wait(%f0) signal(%f1) target(%scratch : !hal.buffer)[%c0] length(%c64) pattern(%seven : i32) flags("None")
    %f2 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    hal.device.queue.update<%device : !hal.device> affinity(%any) wait(%f1) signal(%f2) source(%bytes : !util.buffer)[%c4] target(%scratch : !hal.buffer)[%c8] length(%c4) flags("None")
    %file = hal.ex.file.from_memory device(%device : !hal.device) affinity(%any) access(Read) buffer(%bytes : !util.buffer)[%c8 for %c8] flags(%none) : !hal.file
    %f3 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    hal.device.queue.read<%device : !hal.device> affinity(%any) wait(%f2) signal(%f3) source(%file : !hal.file)[%zero] target(%scratch : !hal.buffer)[%c16] length(%c8) flags("None")
    %f4 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    %w:2 = io_parameters.load<%device : !hal.device> affinity(%any) wait(%f3) signal(%f4) type(%type) usage(%usage) {
      %scope::%key[%zero] : !hal.buffer{%c16},
      %scope::%key[%zero] : !hal.buffer{%c8}
    }
    %f5 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    io_parameters.gather<%device : !hal.device> affinity(%any) wait(%f4) signal(%f5) {
      %key[%zero] -> %scratch[%c0 for %c4] : !hal.buffer,
      %key[%ten] -> %scratch[%c4 for %c4] : !hal.buffer
    }
    %f6 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    hal.device.queue.copy<%device : !hal.device> affinity(%any) wait(%f5) signal(%f6) source(%scratch : !hal.buffer)[%c0] target(%given : !hal.buffer)[%c0] length(%c64) flags("None")
    %once = hal.command_buffer.create device(%device : !hal.device) mode("OneShot|AllowInlineExecution") categories(Transfer) affinity(%any) : !hal.command_buffer
    hal.command_buffer.begin_debug_group<%once : !hal.command_buffer> label("transfers")
    hal.command_buffer.update_buffer<%once : !hal.command_buffer> source(%bytes : !util.buffer{%c16})[%c0] target(%scratch : !hal.buffer)[%c0] length(%c4) flags("None")
    hal.command_buffer.end_debug_group<%once : !hal.command_buffer>
    hal.command_buffer.finalize<%once : !hal.command_buffer>
    %f7 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    hal.device.queue.execute<%device : !hal.device> affinity(%any) wait(%f6) signal(%f7) commands(%once) flags("None")
    %reusable = hal.command_buffer.create device(%device : !hal.device) mode("None") categories("Transfer|Dispatch") affinity(%any) bindings(%c4) : !hal.command_buffer
    hal.command_buffer.fill_buffer<%reusable : !hal.command_buffer> target(%c0 : index)[%c4, %c4] pattern(%seven : i32) flags("None")
    hal.command_buffer.execution_barrier<%reusable : !hal.command_buffer> source("Dispatch|Transfer|CommandRetire") target("CommandIssue|Dispatch|Transfer") flags("None")
    hal.command_buffer.copy_buffer<%reusable : !hal.command_buffer> source(%c0 : index)[%c0] target(%c1 : index)[%c8] length(%c8) flags("None")
    hal.command_buffer.dispatch<%reusable : !hal.command_buffer> target(%created : !hal.executable)[%scale] workgroups([%x, %y, %z]) constants([%seven]) bindings([
      (%w#0 : !hal.buffer)[%c0, %c16],
      (%c1 : index)[%c16, %c16]
    ]) flags("None")
    hal.command_buffer.finalize<%reusable : !hal.command_buffer>
    %f8 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    hal.device.queue.execute.indirect<%device : !hal.device> affinity(%any) wait(%f7) signal(%f8) commands(%reusable) bindings([
      (%scratch : !hal.buffer)[%c16, %c16],
      (%given : !hal.buffer)[%c0, %c64]
    ]) flags("None")
    %f9 = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    hal.device.queue.dealloca<%device : !hal.device> affinity(%any) wait(%f8) signal(%f9) buffer(%scratch : !hal.buffer) flags(PreferOrigin)
    %done = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    hal.device.queue.barrier<%device : !hal.device> affinity(%any) wait(%f9) signal(%done) flags("None")
    hal.device.queue.flush<%device : !hal.device> affinity(%any)
    %status = hal.fence.await until([%done]) timeout_millis(%forever) flags("None") : i32
    util.return
  }
}

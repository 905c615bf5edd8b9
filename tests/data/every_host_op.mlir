// Each `stream`, `check` and fence op that we define, and the `util` ops of host programs. It is read, not run.
util.global private mutable @n = 3 : i32
util.global private mutable @r : !stream.resource<variable>
util.global private @t = #stream.timepoint<immediate> : !stream.timepoint
util.global private @i <inlining_policy = #util.inline.never> {a.b} = 1.0 : f32
util.global private @u = #util.uninitialized : tensor<4xf32>
util.global private @w : tensor<?xf32> = dense<1.0> : tensor<4xf32>
util.global private @d = #hal.device.target<"local"> : !hal.device
util.initializer attributes {a.b} { util.return }
util.func private @g(%a: !stream.resource<*>, %b: index) -> (%a, index) attributes {inlining_policy = #util.inline.never} { util.return %a, %b : !stream.resource<*>, index }
hal.executable private @e {
  hal.executable.variant public @a target(<"llvm-cpu", "a">) {
    hal.executable.export public @k ordinal(0) layout(#hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>)
  }
  hal.executable.variant public @b target(<"llvm-cpu", "b">) {
    hal.executable.export public @k ordinal(0) layout(#hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>)
  }
}
util.func private @h(%a: !stream.resource<*>) -> %a as !stream.resource<external>
util.func @f(%dev: !hal.device, %v: !hal.buffer_view, %f: !hal.fence, %x: index, %w: i32, %l: i64, %any: !stream.resource<*>) {
  %b = util.buffer.constant "n" <alignment = 64> : !util.buffer = #util.composite<8xi8, [dense<1> : vector<4xi8>, dense<1> : tensor<4xi8>]>
  %al = stream.resource.alloc uninitialized on(#hal.device.affinity<@d>) : !stream.resource<external>{%x}
  %st = stream.resource.alloc : !stream.resource<staging>{%x}
  %t0 = stream.timepoint.immediate => !stream.timepoint
  %a2, %t1 = stream.resource.alloca uninitialized indeterminate on(#hal.device.affinity<@d>) await(%t0) => !stream.resource<external>{%x} => !stream.timepoint
  %a3, %t9 = stream.resource.alloca uninitialized : !stream.resource<external>{%x} => !stream.timepoint
  %t2 = stream.resource.dealloca origin await(%t1) => %a2 : !stream.resource<external>{%x} => !stream.timepoint
  %s = stream.resource.size %al : !stream.resource<external>
  %ok, %m = stream.resource.try_map %b[%x] : !util.buffer -> i1, !stream.resource<constant>{%x}
  %ld = stream.resource.load %st[%x] : !stream.resource<staging>{%x} -> i32
  stream.resource.store %ld, %st[%x] : i32 -> !stream.resource<staging>{%x}
  %sv = stream.resource.subview %al[%x] : !stream.resource<external>{%x} -> !stream.resource<external>{%s}
  %fi = stream.file.constant %b[%x for %x] : !util.buffer{%x} -> !stream.file
  %t3 = stream.file.read await(%t0) => %fi[%l], %al[%x], %x : !stream.file -> !stream.resource<external>{%x} => !stream.timepoint
  %pl, %tp5 = stream.cmd.parameter.load {
    %b::%b[%l] : !stream.resource<constant>{%x}
  } => !stream.timepoint
  %tp6 = stream.cmd.parameter.read await(%tp5) => %b[%l] -> %al[%x for %x] : !stream.resource<external>{%x} => !stream.timepoint
  %tp7 = stream.cmd.parameter.write %al[%x for %x] : !stream.resource<external>{%x} -> %b::%b[%l] => !stream.timepoint
  %tp8 = stream.cmd.parameter.gather {
    %b::%b[%l] -> %al[%x for %x] : !stream.resource<external>{%x},
    %b::%b[%l] -> %al[%s for %x] : !stream.resource<external>{%x}
  } => !stream.timepoint
  %ts = stream.cmd.parameter.scatter await(%tp8) => {
    %al[%x for %x] : !stream.resource<external>{%x} -> %b[%l]
  } => !stream.timepoint
  %im = stream.tensor.import consume %v : !hal.buffer_view -> tensor<?xf32>{%x} in !stream.resource<external>{%x}
  %ex = stream.tensor.export %im : tensor<?xf32>{%x} in !stream.resource<external>{%x} -> !hal.buffer_view
  stream.tensor.trace "k" = [%st : tensor<?xf32>{%x} in !stream.resource<staging>{%x}, %st : tensor<4xf32> in !stream.resource<staging>{%x}]
  %t4 = stream.cmd.execute once await(%t0) => with(%al as %p: !stream.resource<external>{%x}) {
    stream.cmd.concurrent {
      stream.cmd.flush to(#hal.device.affinity<@d>) %p[%x for %x] : !stream.resource<external>{%x}
      stream.cmd.invalidate %p[%x for %x] : !stream.resource<external>{%x}
      stream.cmd.discard %p[%x for %x] : !stream.resource<external>{%x}
    }
    stream.cmd.dispatch @e::@a::@k {
      ro %p[%x for %s] : !stream.resource<external>{%x}
    }
    stream.cmd.dispatch {@e::@a::@k, @e::@b::@k}[%x, %s](%w, %w : i32, i32) {
      wo %p[%s for %x] : !stream.resource<external>{%x},
      rw %p[%x for %s] : !stream.resource<external>{%x}
    } attributes {a.b}
    stream.cmd.serial {
      stream.cmd.fill %w, %p[%x for %x] : i32 -> !stream.resource<external>{%x}
      stream.cmd.copy %p[%x], %p[%s], %x : !stream.resource<external>{%x} -> !stream.resource<external>{%x}
    }
  } => !stream.timepoint
  %t5 = stream.timepoint.import %f : (!hal.fence) => !stream.timepoint
  %f2 = stream.timepoint.export %t5 => (!hal.fence)
  stream.timepoint.chain_external %t5 => (%f : !hal.fence)
  %t6 = stream.timepoint.join max(%t4, %t5) => !stream.timepoint
  %bb, %t7 = stream.timepoint.barrier %al : !stream.resource<external>{%x} => !stream.timepoint
  %aw:2 = stream.timepoint.await sync %t7 => %al, %st : !stream.resource<external>{%x}, !stream.resource<staging>{%x}
  %nu = util.null : !hal.fence
  %eq = util.cmp.eq %nu, %f : !hal.fence
  %ne = util.cmp.ne %f, %nu : !hal.fence
  %ma = util.range.max %s, %x, %s : index
  %mi = util.range.min %x, %s : index
  %ali = util.align %x, %s : index
  %sw = util.switch index from [%x, %s] at %x else %s : index
  %c:2 = util.call @g(%any, %x) : (!stream.resource<*>, index) -> (%any, index)
  %c2 = util.call @h(%any) <arg_attrs = [{a.b}]> {a.c} : (!stream.resource<*>) -> %any as !stream.resource<external>
  %s2 = stream.resource.size %al <affinity = #hal.device.affinity<@d>> : !stream.resource<external>
  %gl = util.global.load immutable @i : f32
  util.global.store %w, @n : i32
  util.status.check_ok %w, "m"
  %fc = hal.fence.create device(%dev : !hal.device) flags("None") : !hal.fence
  %fj = hal.fence.join at([%f, %fc]) flags("None") -> !hal.fence
  %q = hal.fence.query<%f : !hal.fence> : i32
  hal.fence.signal<%f : !hal.fence>
  %wa = hal.fence.await until([%f]) timeout_millis(%w) flags("None") : i32
  check.expect_true(%w) : i32
  check.expect_false(%w) : i32
  check.expect_all_true<%dev>(%v) : !hal.buffer_view
  check.expect_eq<%dev>(%v, %v) : !hal.buffer_view
  check.expect_almost_eq(%v, %v, atol 0.5, rtol 0.25) : !hal.buffer_view
  check.expect_almost_eq(%v, %v) : !hal.buffer_view
  %as, %t8 = stream.async.execute with(%any as %in: !stream.resource<*>{%x}) -> %any{%x} {
    stream.yield %in : !stream.resource<*>{%x}
  } => !stream.timepoint
  util.return
}

// Each op of the middle of the stream phase, in its less common spellings too.
util.global private @device : !hal.device
stream.executable private @kernels {
  stream.executable.export public @kernel
}
util.func public @tensors(%r: !stream.resource<*>, %s: !stream.resource<staging>, %n: index, %v: f32) {
  %size = stream.tensor.sizeof on(#hal.device.affinity<@device>) tensor<?x4xf32>{%n} : index
  %empty = stream.tensor.empty : tensor<?x4xf32>{%n} in !stream.resource<*>{%size}
  %constant = stream.tensor.constant : tensor<2xf32> in !stream.resource<constant> = dense<[1.0, 2.0]> : tensor<2xf32>
  %named = stream.tensor.constant : tensor<2xf32> in !stream.resource<constant> = #stream.parameter.named<"model"::"w"> : tensor<2xf32>
  %splat = stream.tensor.splat %v : f32 -> tensor<?xf32>{%n} in !stream.resource<*>{%size}
  %clone = stream.tensor.clone %r : tensor<?xf32>{%n} in !stream.resource<*>{%n} -> tensor<?x1xf32>{%n} in !stream.resource<*>{%size}
  %encoded = stream.tensor.encode %r : tensor<4xf32> in !stream.resource<*>{%n} -> tensor<4xf32, #iree_encoding.identity> in !stream.resource<*>{%size}
  %slice = stream.tensor.slice %r[%n for %size] : tensor<?xf32>{%n} in !stream.resource<*>{%n} -> tensor<?xf32>{%size} in !stream.resource<*>{%size}
  %fill = stream.tensor.fill %v, %r[%n for %size] : f32 -> tensor<?xf32>{%n} in %r as !stream.resource<*>{%size}
  %scalar = stream.tensor.fill %v, %r : f32 -> tensor<f32> in %r as !stream.resource<*>{%size}
  %update = stream.tensor.update %slice, %r[%n] : tensor<?xf32>{%size} in !stream.resource<*>{%n} -> tensor<?xf32>{%n} in %r as !stream.resource<*>{%size}
  %load = stream.tensor.load %s[%n] : tensor<?xf32>{%size} in !stream.resource<staging>{%size} -> f32
  %store = stream.tensor.store %v, %s[%n] : f32 -> tensor<4xf32> in %s as !stream.resource<staging>{%size}
  %two:2 = stream.tensor.dispatch @kernels::@kernel[%n](%splat, %r) : (tensor<4xf32> in !stream.resource<*>{%size}, tensor<?xf32>{%n} in !stream.resource<*>{%n}) -> (tensor<?xf32>{%size} in !stream.resource<*>{%size}, tensor<?xf32>{%n} in %r{%n})
  util.return
}
util.func public @bytes(%r: !stream.resource<*>, %s: !stream.resource<staging>, %n: index, %m: index, %v: i32, %t: !stream.timepoint) {
  %alloca = stream.async.alloca on(#hal.device.affinity<@device>) : !stream.resource<*>{%n}
  %constant = stream.async.constant await(%t) : !stream.resource<constant>{%n} = dense<3> : tensor<2xi32>
  %splat = stream.async.splat await(%t) %v : i32 -> !stream.resource<*>{%n}
  %clone = stream.async.clone %r : !stream.resource<*>{%n} -> !stream.resource<*>{%m}
  %slice = stream.async.slice %r[%m to %n] : !stream.resource<*>{%n} -> !stream.resource<*>{%m}
  %fill = stream.async.fill %v, %r[%m to %n for %m] : i32 -> %r as !stream.resource<*>{%n}
  %update = stream.async.update %slice, %r[%m to %n] : !stream.resource<*>{%m} -> %r as !stream.resource<*>{%n}
  %copy = stream.async.copy %splat[%n to %m], %r[%m to %n], %m : !stream.resource<*>{%m} -> %r as !stream.resource<*>{%n}
  %cast = stream.async.cast %r : !stream.resource<*>{%n} -> !stream.resource<external>{%n}
  %barrier = stream.async.barrier %r : !stream.resource<*>{%n}
  %transfer = stream.async.transfer %r : !stream.resource<*>{%n} from(#hal.device.affinity<@device>) -> to(#hal.device.affinity<@device>) !stream.resource<staging>{%n}
  %load = stream.async.load %s[%m] : !stream.resource<staging>{%n} -> f32
  %store = stream.async.store %v, %s[%m] : i32 -> %s as !stream.resource<staging>{%n}
  %results:2, %done = stream.async.execute await(%t) => with(%r as %a: !stream.resource<*>{%n}) -> (!stream.resource<*>{%m}, %r{%n}) {
    %wave:2 = stream.async.concurrent with(%a as %b: !stream.resource<*>{%n}) -> (!stream.resource<*>{%m}, %a{%n}) {
      %two:2 = stream.async.dispatch @kernels::@kernel[%n](%v, %b[%m to %n for %m]) : (i32, !stream.resource<*>{%n}) -> (!stream.resource<*>{%m}, %b{%n})
      stream.yield %two#0, %two#1 : !stream.resource<*>{%m}, !stream.resource<*>{%n}
    }
    stream.yield %wave#0, %wave#1 : !stream.resource<*>{%m}, !stream.resource<*>{%n}
  } => !stream.timepoint
  %packed:3 = stream.resource.pack offset(%m) slices({
    [0, 1] = %n,
    [1, 2] = %m
  }) : index
  %constants:2, %uploaded = stream.resource.constants :
    !stream.resource<constant>{%n} = dense<1> : tensor<2xi32>,
    !stream.resource<constant>{%m} = dense<2> : tensor<3xi32>
    => !stream.timepoint
  util.return
}

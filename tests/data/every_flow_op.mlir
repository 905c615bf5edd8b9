// Each op that we define for the phases before `stream`, as IREE 3.14 reads them.
util.global private mutable @total : tensor<2xf32>
flow.executable private @scaling {
  flow.executable.export public @body as("scale") workgroups(%n: index) -> (index, index, index) {
    %c1 = arith.constant 1 : index
    flow.return %n, %c1, %c1 : index, index, index
  }
  builtin.module {
    // One workgroup for each element, updated in place.
    func.func @body(%n: index, %factor: f16, %shift: i64, %x: !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?xf32>>) {
      %tied = flow.dispatch.tie_shape %x : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?xf32>>{%n}
      %id = flow.dispatch.workgroup.id[0] : index
      %old = iree_tensor_ext.dispatch.tensor.load %tied, offsets = [%id], sizes = [1], strides = [1] : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?xf32>>{%n} -> tensor<1xf32>
      %new = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} outs(%old : tensor<1xf32>) {
      ^bb0(%out: f32):
        %wide = arith.extf %factor : f16 to f32
        %added = arith.sitofp %shift : i64 to f32
        %product = arith.mulf %out, %wide : f32
        %sum = arith.addf %product, %added : f32
        linalg.yield %sum : f32
      } -> tensor<1xf32>
      iree_tensor_ext.dispatch.tensor.store %new, %tied, offsets = [%id], sizes = [1], strides = [1] : tensor<1xf32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?xf32>>{%n}
      return
    }
  }
}
stream.executable private @numbering {
  stream.executable.export public @number workgroups() -> (index, index, index) {
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    stream.return %c3, %c1, %c1 : index, index, index
  }
  builtin.module {
    func.func @number(%binding: !stream.binding, %base: i32) {
      %c0 = arith.constant 0 : index
      %out = stream.binding.subspan %binding[%c0] : !stream.binding -> memref<3xi32>
      %id = stream.dispatch.workgroup.id[0] : index
      %count = stream.dispatch.workgroup.count[0] : index
      %size = stream.dispatch.workgroup.size[0] : index
      %step = arith.addi %count, %size : index
      %offset = arith.muli %id, %step : index
      %word = arith.index_cast %offset : index to i32
      %value = arith.addi %base, %word : i32
      memref.store %value, %out[%id] : memref<3xi32>
      return
    }
  }
}
util.func public @scale_twice(%x: tensor<?xf32>, %factor: f16, %shift: i64) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %once = flow.dispatch @scaling::@scale[%n](%n, %factor, %shift, %x) : (index, f16, i64, tensor<?xf32>{%n}) -> %x{%n}
  %same = flow.tensor.tie_shape %once : tensor<?xf32>{%n}
  %twice = flow.dispatch @scaling::@scale[%n](%n, %factor, %shift, %same) : (index, f16, i64, tensor<?xf32>{%n}) -> %same{%n}
  %clone = flow.tensor.clone %x : tensor<?xf32>{%n}
  util.return %once, %twice, %clone : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>
}
util.func public @moves(%x: tensor<3x2xi32>, %row: index) -> (tensor<3x2xi32>, tensor<6xf32>, i32, tensor<?xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %seven = arith.constant 7 : i32
  %large = arith.constant 1099511627776 : i64
  %slice = flow.tensor.slice %x[%row, %c0 for %c1, %c2] : tensor<3x2xi32> -> tensor<1x2xi32>
  %filled = flow.tensor.splat %seven : tensor<3x2xi32>
  %updated = flow.tensor.update %slice, %filled[%c0, %c0] : tensor<1x2xi32> -> %filled as tensor<3x2xi32>
  %table = flow.tensor.constant dense<[10, 20]> : tensor<2xi32>
  %entry = flow.tensor.load %table[%c1] : tensor<2xi32>
  %stored = flow.tensor.store %entry, %updated[%c2, %c1] : tensor<3x2xi32>
  %flat = flow.tensor.reshape %x : tensor<3x2xi32> -> tensor<6xi32>
  %start = iree_tensor_ext.compute_barrier.start %flat : tensor<6xi32> -> tensor<6xi32>
  %end = iree_tensor_ext.compute_barrier.end %start : tensor<6xi32> -> tensor<6xi32>
  %moved = flow.tensor.transfer %end : tensor<6xi32> to #hal.device.promise<@other>
  %kept = flow.tensor.barrier %moved : tensor<6xi32> on #hal.device.promise<@other>
  %halves = iree_tensor_ext.bitcast %kept : tensor<6xi32> -> tensor<12xi16>
  %bits = flow.tensor.bitcast %halves : tensor<12xi16> -> tensor<6xf32>
  %last = flow.tensor.load %x[%row, %c1] : tensor<3x2xi32>
  %wide = flow.tensor.splat %large : tensor<?xi64>{%row}
  util.return %stored, %bits, %last, %wide : tensor<3x2xi32>, tensor<6xf32>, i32, tensor<?xi64>
}
util.func public @nibbles(%x: tensor<5xi4>) -> (tensor<5xi4>, i4) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %tail = flow.tensor.slice %x[%c1 for %c3] : tensor<5xi4> -> tensor<3xi4>
  %shifted = flow.tensor.update %tail, %x[%c0] : tensor<3xi4> -> %x as tensor<5xi4>
  %fourth = flow.tensor.load %x[%c3] : tensor<5xi4>
  util.return %shifted, %fourth : tensor<5xi4>, i4
}
util.func public @accumulate(%x: tensor<?xf32>) -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %squares = flow.dispatch.region -> (tensor<?xf32>{%n}) {
    %0 = arith.mulf %x, %x : tensor<?xf32>
    flow.return %0 : tensor<?xf32>
  }
  %old = util.global.load @total : tensor<2xf32>
  %new = flow.dispatch.workgroups[%n](%squares, %old, %n) : (tensor<?xf32>{%n}, tensor<2xf32>, index) -> %old =
      (%in: !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>, %sum: !iree_tensor_ext.dispatch.tensor<readwrite:tensor<2xf32>>, %size: index) {
    %0 = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [2], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>{%size} -> tensor<2xf32>
    %1 = iree_tensor_ext.dispatch.tensor.load %sum, offsets = [0], sizes = [2], strides = [1] : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<2xf32>> -> tensor<2xf32>
    %2 = arith.addf %0, %1 : tensor<2xf32>
    iree_tensor_ext.dispatch.tensor.store %2, %sum, offsets = [0], sizes = [2], strides = [1] : tensor<2xf32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<2xf32>>
    flow.return
  } count(%work: index) -> (index, index, index) {
    %cx, %cy, %cz = iree_tensor_ext.dispatch.workgroup_count_from_slice(%work)
    flow.return %cx, %cy, %cz : index, index, index
  }
  util.global.store %new, @total : tensor<2xf32>
  util.return %new : tensor<2xf32>
}
util.func public @traced() {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %dynamic = flow.tensor.dynamic_constant dense<[1, 2]> : tensor<2xi32> -> tensor<?xi32>
  %empty = flow.tensor.empty : tensor<2xi32>
  %scratch = flow.tensor.alloca : tensor<?xi32>{%c2}
  %first = flow.tensor.update %dynamic, %empty[%c0] : tensor<?xi32>{%c2} -> %empty as tensor<2xi32>
  %second = flow.tensor.update %first, %scratch[%c0] : tensor<2xi32> -> %scratch as tensor<?xi32>{%c2}
  flow.tensor.trace "both" = [%first : tensor<2xi32>, %second : tensor<?xi32>{%c2}]
  util.return
}
// As Torch exports a function that changes its argument. It also returns the old values, doubled.
util.func public @negate_in_place(%x: !hal.buffer_view, %scratch: !hal.buffer, %wait: !hal.fence, %signal: !hal.fence) -> !hal.buffer_view {
  %n = hal.buffer_view.dim<%x : !hal.buffer_view>[0] : index
  %old = hal.tensor.import wait(%wait) => %x "x" : !hal.buffer_view -> tensor<?xf32>{%n}
  %new = arith.negf %old : tensor<?xf32>
  %stored = hal.tensor.alias wait(%wait) => %new : tensor<?xf32>{%n} to %x : !hal.buffer_view
  %doubled = arith.addf %old, %old : tensor<?xf32>
  %result = hal.tensor.transients %doubled : tensor<?xf32>{%n} from %scratch : !hal.buffer
  %ready:2 = hal.tensor.barrier join(%stored, %result : tensor<?xf32>, tensor<?xf32>) => %signal : !hal.fence
  %view = hal.tensor.export %ready#1 "doubled" : tensor<?xf32>{%n} -> !hal.buffer_view
  util.return %view : !hal.buffer_view
}

{type: context_load, hal_explore_format: 1}
---
type: module_load
module: {type: builtin, name: hal}
---
type: module_load
module: {type: bytecode, name: module, path: call.v1.yaml.mlir}
---
type: call
function: module.scale
args:
- type: hal.buffer_view
  shape: [1, 2]
  element_type: 553648160
  encoding_type: 1
  contents: '[1 -2]'
- {type: value, f32: '3.0'}
results:
- type: hal.buffer_view
  shape: [1, 2]
  element_type: 553648160
  encoding_type: 1
  contents: '[3 -6]'
- {type: value, i32: '3'}

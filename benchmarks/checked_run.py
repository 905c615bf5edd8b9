"""The cost of `export.inspect` beside a plain call, on kernels of a million elements."""

import numpy as np
from timing import milliseconds, print_heading, print_row

import hal_explore as hx

TYPE = "tensor<1024x1024xf32>"
PROGRAMS = {
    "add": f"stablehlo.add %x, %x : {TYPE}",
    "transpose": f"stablehlo.transpose %x, dims = [1, 0] : ({TYPE}) -> {TYPE}",
    "matmul": f"stablehlo.dot %x, %x : ({TYPE}, {TYPE}) -> {TYPE}",
}
ONE_ELEMENT_EACH = """#l = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>
hal.executable @e { hal.executable.variant @v target(<"llvm-cpu", "embedded-elf-x86_64">) {
  hal.executable.export @k ordinal(0) layout(#l)
  builtin.module { func.func @k() {
    %m = hal.interface.binding.subspan layout(#l) binding(0) : memref<1024x1024xf32>
    %i = hal.interface.workgroup.id[1] : index
    %j = hal.interface.workgroup.id[0] : index
    %x = memref.load %m[%i, %j] : memref<1024x1024xf32>
    %y = arith.addf %x, %x : f32
    memref.store %y, %m[%i, %j] : memref<1024x1024xf32>
    return
} } } }"""


def row(name: str, module: hx.Module, **options: object) -> list[object]:
    (export,) = module.exports.values()
    x = np.ones(export.subspans[0].shape, np.float32)
    plain = milliseconds(lambda: export(x, **options))
    checked = milliseconds(lambda: export.inspect(x, **options).findings)
    return [name, plain, checked, f"{checked / plain:.1f}×"]


if __name__ == "__main__":
    function = f"func.func @main(%x: {TYPE}) -> {TYPE} {{{{ %y = {{}}\nreturn %y : {TYPE} }}}}"
    rows = [row(name, hx.iree.sources(function.format(op))) for name, op in PROGRAMS.items()]
    rows.append(row("a workgroup an element", hx.parse(ONE_ELEMENT_EACH), workgroups=(1024, 1024)))
    print_heading("Kernel", "Call, ms", "Inspect, ms", "Ratio")
    for row in rows:
        print_row(*row)

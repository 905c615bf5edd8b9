"""Builds executables around a kernel's body, so that a test shows only what it is about."""

import re

import numpy as np

import hal_explore as hx
from hal_explore.backends.base import KernelOptions

FORMAT = "embedded-elf-x86_64"
SPELLINGS = ("2024-07", "2024-08", "3.x")


def layout_text(slots, constants, spelling):
    if spelling == "3.x":
        bindings = ", ".join("#hal.pipeline.binding<storage_buffer>" for _ in slots)
        return f"#hal.pipeline.layout<constants = {constants}, bindings = [{bindings}]>"
    sets = ", ".join(
        f"<{s}, bindings = [{', '.join(f'<{b}, storage_buffer>' for t, b in slots if t == s)}]>"
        for s in dict.fromkeys(s for s, _ in slots)
    )
    return f"#hal.pipeline.layout<push_constants = {constants}, sets = [{sets}]>"


def executable(body, spelling="3.x", count=None, size=None, extra=""):
    """`SUBSPAN(binding)`, `SUBSPAN(set, binding)`, `CONSTANT(n)` and `DISPATCH` take the spelling.

    `count` is the body of a count region, whose workload is `%w0` and so on.
    """
    found = {
        (int(s or 0), int(b)) for s, b in re.findall(r"SUBSPAN\((?:(\d+), )?(\d+)\)", body + extra)
    }
    slots = (
        [(0, b) for b in range(max(b for _, b in found) + 1)]
        if spelling == "3.x"
        else sorted(found, reverse=True)
    )
    constants = 1 + max(map(int, re.findall(r"CONSTANT\((\d+)\)", body + extra)), default=-1)
    subspan, constant = {
        "2024-07": ("set({}) binding({}) type(storage_buffer)", "[{}]"),
        "2024-08": ("layout(#layout) set({}) binding({})", " layout(#layout) ordinal({})"),
        "3.x": ("layout(#layout) binding({1})", " layout(#layout) ordinal({})"),
    }[spelling]
    workload = "".join(f", {w}: index" for w in sorted(set(re.findall(r"%w\d", count or ""))))
    sizes = f"workgroup_size = [{', '.join(f'{n} : index' for n in size or ())}]"
    if spelling == "3.x":
        region = (
            f" count(%device: !hal.device{workload}) -> (index, index, index) {{\n{count}\n}}"
            * bool(count)
        )
        region += f" <{sizes}>" * bool(size)
    else:
        region = f" attributes {{{sizes}}}" * bool(size)
        region += f" {{\n^bb0(%device: !hal.device{workload}):\n{count}\n}}" * bool(count)
    text = f"""#layout = {layout_text(slots, constants, spelling)}
hal.executable @library {{
  hal.executable.variant @any target(<"llvm-cpu", "{FORMAT}">) {{
    hal.executable.export @kernel ordinal(0) layout(#layout){region}
    builtin.module {{
      {extra}
      func.func @kernel() {{
{body}
        return
      }}
    }}
  }}
}}
"""
    text = re.sub(
        r"SUBSPAN\((?:(\d+), )?(\d+)\)",
        lambda m: "hal.interface.binding.subspan " + subspan.format(m[1] or 0, m[2]),
        text,
    )
    text = re.sub(
        r"CONSTANT\((\d+)\)", lambda m: "hal.interface.constant.load" + constant.format(m[1]), text
    )
    return text.replace(
        "DISPATCH", "iree_tensor_ext.dispatch" if spelling == "3.x" else "flow.dispatch"
    )


def kernel(body, **options):
    return hx.parse(executable(body, **options))["kernel"]


def launch(export, device):
    """How many workgroups a kernel with static shapes gets, and how many bytes of scratch memory."""
    compiled = hx.device(device).backend.compile(export.facts.op, KernelOptions())
    count = compiled.export.count.block.last_op.operands[0].owner.value.value.data
    return count, compiled.plan((), (count, 1, 1)).scratch_bytes


def whole(type):
    shape = re.findall(r"(\d+)x", type.partition("<")[0])
    return f"offsets = [{', '.join('0' * len(shape))}], sizes = [{', '.join(shape)}], strides = [{', '.join('1' * len(shape))}]"


def tensor_body(inputs, outputs, body):
    """Loads `%a`, `%b`, ..., offers the empties `%e0`, `%e1`, ..., and stores `%r0`, `%r1`, ..."""
    lines = []
    for i, type in enumerate(inputs):
        bound = f"!DISPATCH.tensor<readonly:tensor<{type}>>"
        lines.append(f"%in{i} = SUBSPAN({i}) : {bound}")
        lines.append(
            f"%{'abcdefgh'[i]} = DISPATCH.tensor.load %in{i}, {whole(type)} : {bound} -> tensor<{type}>"
        )
    stores = []
    for i, type in enumerate(outputs):
        bound = f"!DISPATCH.tensor<writeonly:tensor<{type}>>"
        lines.append(f"%out{i} = SUBSPAN({len(inputs) + i}) : {bound}")
        lines.append(f"%e{i} = tensor.empty() : tensor<{type}>")
        stores.append(
            f"DISPATCH.tensor.store %r{i}, %out{i}, {whole(type)} : tensor<{type}> -> {bound}"
        )
    return "\n".join([*lines, body, *stores])


def type_of(array):
    element = hx.ElementType.from_dtype(array.dtype).signless
    return "x".join([*map(str, array.shape), str(element)])


def generic(operands, maps, loops, body, results=1, name="%r0"):
    """`operands` is a list of (value, type) with the outputs last; the body's arguments are `%x0`, ...

    Each map is a string such as "i, j + k". `loops` names them all, and those after "|" reduce.
    """
    parallel, _, reduction = loops.partition("|")
    names = ", ".join(parallel.split() + reduction.split())
    kinds = ['"parallel"'] * len(parallel.split()) + ['"reduction"'] * len(reduction.split())

    def clause(keyword, group):
        types = ", ".join(f"tensor<{t}>" for _, t in group)
        return f"{keyword}({', '.join(v for v, _ in group)} : {types})" if group else ""

    arguments = ", ".join(
        f"%x{i}: {re.sub(r'^([0-9?]+x)*', '', t)}" for i, (_, t) in enumerate(operands)
    )
    return f"""{name} = linalg.generic {{indexing_maps = [{", ".join(f"affine_map<({names}) -> ({m})>" for m in maps)}], iterator_types = [{", ".join(kinds)}]}}
  {clause("ins", operands[:-results])} {clause("outs", operands[-results:])} {{
^bb0({arguments}):
{body}
}} -> ({", ".join(f"tensor<{t}>" for _, t in operands[-results:])})"""


def elementwise(op, *arrays, result=None, device="cpu", yielded="%y"):
    """Runs one scalar op, written with `%x0`, `%x1`, ..., over rows of values."""
    types = [type_of(each) for each in arrays]
    element = result or types[0].partition("x")[2]
    output = f"{arrays[0].size}x{element}"
    operands = [*zip(["%a", "%b", "%c"], types, strict=False), ("%e0", output)]
    body = generic(
        operands, ["i"] * len(operands), "i", f"%y = {op}\nlinalg.yield {yielded} : {element}"
    )
    return np.asarray(kernel(tensor_body(types, [output], body))(*arrays, device=device))


def line_of(text, needle):
    return next(number for number, line in enumerate(text.split("\n"), 1) if needle in line)

"""Tells a misspelt op from a real one that we do not define."""

import re
from functools import cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from hal_explore.abi import spirv_grammar
from hal_explore.dialects import matrix
from hal_explore.dialects.hal import command_buffer, device, queue
from hal_explore.dialects.io_parameters import IoParameters
from hal_explore.dialects.registry import OPS

# Real ops, of today or of earlier releases, whose names are close to one that we define.
_REAL_NEIGHBOURS = frozenset(
    """
    amdgpu.dot amdgpu.sparse_wmma gpu.alloc gpu.block_id flow.tensor.alloc
    affine.if arith.maxf arith.minf linalg.conv memref.realloc pcf.yield stream.cmd.call
    util.cast util.list.set vector.gep
    vm.br vm.cond_br vm.const.f32 vm.const.f32.zero vm.const.f64 vm.const.f64.zero vm.fail
    """.split()  # noqa: SIM905
)

# We define so few of these dialects' ops that an unknown name is most likely real.
_BARELY_DEFINED = ("llvm.", "arm_neon.", "bufferization.")

_RESPELLED = frozenset(
    op.name
    for op in (*device.OPS, *command_buffer.OPS, *queue.OPS, *IoParameters.operations, *matrix.OPS)
)

_ROUNDING = r"[^:\n]*\s(?:to_nearest_even|downward|upward|toward_zero|to_nearest_away)\b"

# Valid forms of ops that we define, which our definitions cannot hold. They stay opaque.
_UNKNOWN_FORMS = {
    name: re.compile(pattern)
    for names, pattern in (
        (
            "arith.addf arith.subf arith.mulf arith.divf arith.truncf math.fma arith.convertf arith.scaling_truncf",
            _ROUNDING,
        ),
        (
            "arith.constant",
            r"\s*(?:\{[^}]*\}\s*)?(?:#\w+\.|sparse\b|opaque\b|dense<[^>]*>\s*:[^\n]*x(?:tf32|f80|f128|i\d{3})>)",
        ),
        ("llvm.inline_asm", r"(?! asm_dialect = intel \"vblendps [^\n{]*\n)"),
        ("vm.call.variadic", r"[^\n]*tuple<"),
        ("spirv.func", r"\s*@[^(\n]*\((?!\))|[^\n{]*+\n"),
        ("scf.for", r"\s+unsigned\b"),
        ("cf.cond_br", r"[^,]*\sweights\b"),
        ("linalg.reduce linalg.map", r"\s*\{(?!\s*\w+\.\w+\s*\})"),
        ("linalg.pack linalg.unpack", r"[^\n]*: memref<"),
    )
    for name in names.split()
}


@cache
def intended_op(name: str) -> str | None:
    """The op that we define and that `name` is most likely a slip for."""
    if name in _REAL_NEIGHBOURS or name.startswith(_BARELY_DEFINED) or _is_spirv(name):
        return None
    dialect = name.partition(".")[0]
    known_dialect = any(known.startswith(f"{dialect}.") for known in OPS)
    if "." not in name:
        return next((known for known in OPS if known.partition(".")[2] == name), None)
    match = process.extractOne(
        name, OPS.keys(), scorer=OSA.distance, score_cutoff=1 + known_dialect
    )
    return match and match[0]


def _is_spirv(name: str) -> bool:
    """Whether SPIR-V has the instruction. MLIR puts a vendor or an extended set before its name."""
    dialect, *groups, last = name.split(".") if "." in name else ("", "")
    known = "glsl" if groups == ["GL"] else "opcodes"
    return dialect == "spirv" and (
        (bool(groups) and known != "glsl") or last in spirv_grammar.table(known)
    )


def has_changing_syntax(name: str) -> bool:
    """Some ops are respelled between releases. A spelling that we lack stays opaque.

    They are SPIR-V's instructions, the GPU vendors', and the HAL's ops on queues and command buffers.
    """
    is_instruction = name.startswith("spirv.") and name.rpartition(".")[2][0].isupper()
    return is_instruction or name in _RESPELLED


def uses_unknown_form(name: str, text: str, position: int) -> bool:
    return name in _UNKNOWN_FORMS and bool(_UNKNOWN_FORMS[name].match(text, position))

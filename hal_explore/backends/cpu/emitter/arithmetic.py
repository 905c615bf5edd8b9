"""`arith`, `math` and `vector` ops in LLVM IR. Nothing here is undefined or traps."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import arith
from xdsl.dialects import vector as stock_vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation

from hal_explore.abi.encoding import linear_index
from hal_explore.backends.cpu.emitter.shuffles import pair_dot, pick
from hal_explore.backends.cpu.emitter.text import (
    I64,
    Rows,
    Type,
    Value,
    Writer,
    iota,
    row_count,
    row_type,
    vector_constant,
)
from hal_explore.dialects import kernel
from hal_explore.dialects.dense import dense_array, float_array
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.semantics import (
    DIVISIONS,
    INTEGER_CASTS,
    LIBM_FUNCTIONS,
    combiner_of_kind,
    predicate_of,
    signed,
)
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.upstream import ub, vector
from hal_explore.dialects.upstream.arith import allows

Rule = Callable[[Writer, Operation, Type, Sequence[Value]], Value]
"""Takes the writer, the op, the result's type and one row of each operand."""

_OPCODES = {
    **{f"arith.{name}i": name for name in ("add", "sub", "mul", "and", "or", "xor")},
    **{f"arith.{name}f": f"f{name}" for name in ("add", "sub", "mul", "div", "rem")},
}
_SHIFTS = {"arith.shli": "shl", "arith.shrui": "lshr", "arith.shrsi": "ashr"}
_CASTS = {"extf": "fpext", "sitofp": "sitofp", "uitofp": "uitofp", "bitcast": "bitcast"}
_INTRINSICS = {
    **{f"arith.{name}{sign}i": f"{sign}{name}" for name in ("min", "max") for sign in "su"},
    **{f"arith.{name}f": name for name in ("minimum", "maximum")},
    **{f"arith.{name}numf": f"{name}imumnum" for name in ("min", "max")},
    **{f"math.{name}": name for name in ("sqrt", "floor", "ceil", "round", "roundeven", "trunc")},
    **{f"math.{name}": name for name in ("copysign", "ctpop")},
    "math.absf": "fabs",
    "vector.fma": "fmuladd",
}
_FLAGGED_INTRINSICS = {"math.absi": "abs", "math.ctlz": "ctlz", "math.cttz": "cttz"}
_REDUCTIONS = {
    "maximumf": "fmaximum",
    "minimumf": "fminimum",
    "maxnumf": "fmax",
    "minnumf": "fmin",
    **{f"{name}{sign}i": f"{sign}{name}" for name in ("min", "max") for sign in "su"},
}


def _opcode(w: Writer, op: Operation, a: Value, b: Value) -> Value:
    # Other fast-math flags would let LLVM make poison.
    flags = " contract" if allows(op, FastMathFlag.ALLOW_CONTRACT) else ""
    return w.binary(_OPCODES[op.name] + flags, a, b)


def _divide(w: Writer, op: Operation, type: Type, a: Value, b: Value) -> Value:
    """Divide by 1 where the division would trap.

    A check has ruled out zero, but not in lanes that are masked off. INT_MIN / -1 traps too.
    """
    is_signed = op.name.endswith("si")
    unsafe = w.compare("icmp eq", b, 0)
    if is_signed:
        overflows = w.binary(
            "and", w.compare("icmp eq", b, -1), w.compare("icmp eq", a, -(1 << type.bits - 1))
        )
        unsafe = w.binary("or", unsafe, overflows)
    b = w.select(unsafe, type.constant(1), b)
    quotient, remainder = (
        w.binary(f"{'s' if is_signed else 'u'}{stem}", a, b) for stem in ("div", "rem")
    )
    if op.name.startswith(("arith.div", "arith.rem")):
        return quotient if "div" in op.name else remainder
    rounds_up = "ceil" in op.name
    adjust = w.compare("icmp ne", remainder, 0)
    if is_signed:
        sign = w.compare("icmp sge" if rounds_up else "icmp slt", w.binary("xor", a, b), 0)
        adjust = w.binary("and", adjust, sign)
    return w.binary("add" if rounds_up else "sub", quotient, w.cast("zext", adjust, type.element))


def _truncate(w: Writer, type: Type, value: Value) -> Value:
    # From double to half directly needs a library that may not be there.
    return w.cast("fptrunc", w.cast("fptrunc", value, "float"), type.element)


def _fused(w: Writer, type: Type, operands: Sequence[Value]) -> Value:
    # Left to itself, LLVM would take halves through double, and need the library of `_truncate`.
    wide = type.of("float") if type.element == "half" else type
    total = w.call(wide, "llvm.fma", *(w.cast("fpext", x, wide.element) for x in operands))
    return w.cast("fptrunc", total, type.element)


def _library(w: Writer, name: str, type: Type, *operands: Value) -> Value:
    """A call to the C library for each lane."""
    if type.lanes:
        lanes = ([w.extract(operand, lane) for operand in operands] for lane in range(type.lanes))
        return w.assemble([_library(w, name, type.scalar, *scalars) for scalars in lanes])
    wide = Type("double" if type.element == "double" else "float")
    function = name if type.element == "double" else f"{name}f"
    w.globals[f"declare {wide} @{function}({', '.join([str(wide)] * len(operands))})"] = None
    result = w.call(
        wide, function, *(w.cast("fpext", operand, wide.element) for operand in operands)
    )
    return w.cast("fptrunc", result, type.element)


def _integer_power(w: Writer, type: Type, base: Value, exponent: Value) -> Value:
    result = _library(
        w,
        "pow",
        type.of("double"),
        w.cast("fpext", base, "double"),
        w.cast("sitofp", exponent, "double"),
    )
    return result if type.element == "double" else _truncate(w, type, result)


def _name(op: Operation) -> str:
    return op.name.partition(".")[2]


def _compare(w: Writer, op: Operation, type: Type, x: Sequence[Value]) -> Value:
    return w.compare(f"{op.name[-1]}cmp {predicate_of(op)}", *x)


def _flagged(w: Writer, op: Operation, type: Type, x: Sequence[Value]) -> Value:
    """An intrinsic with an `is_poison` flag. False defines it for 0 and INT_MIN too."""
    return w.call(type, f"llvm.{_FLAGGED_INTRINSICS[op.name]}", *x, "i1 false")


_RULES: list[tuple[Iterable[str], Rule]] = [
    (_OPCODES, lambda w, op, _, x: _opcode(w, op, *x)),
    (_SHIFTS, lambda w, op, _, x: w.frozen(w.binary(_SHIFTS[op.name], *x))),
    (DIVISIONS, lambda w, op, t, x: _divide(w, op, t, *x)),
    (_INTRINSICS, lambda w, op, t, x: w.call(t, f"llvm.{_INTRINSICS[op.name]}", *x)),
    (_FLAGGED_INTRINSICS, _flagged),
    (
        [f"math.{name}" for name in LIBM_FUNCTIONS],
        lambda w, op, t, x: _library(w, _name(op), t, *x),
    ),
    (["math.fma"], lambda w, _, t, x: _fused(w, t, x)),
    (["math.powf"], lambda w, _, t, x: _library(w, "pow", t, *x)),
    (["math.fpowi"], lambda w, _, t, x: _integer_power(w, t, *x)),
    (
        ["math.rsqrt"],
        lambda w, _, t, x: w.binary("fdiv", t.constant("1.0"), w.call(t, "llvm.sqrt", *x)),
    ),
    (["kernel.pair_dot"], lambda w, _, __, x: pair_dot(w, *x)),
    (["arith.negf"], lambda w, _, t, x: w.instruction(t, f"fneg {x[0]}")),
    (["arith.cmpi", "arith.cmpf"], _compare),
    (["arith.select"], lambda w, _, __, x: w.select(*x)),
    (
        INTEGER_CASTS,
        lambda w, op, t, x: w.resize(x[0], t.element, signed=not INTEGER_CASTS[op.name]),
    ),
    (
        [f"arith.{n}" for n in _CASTS],
        lambda w, op, t, x: w.cast(_CASTS[_name(op)], x[0], t.element),
    ),
    (["arith.truncf"], lambda w, _, t, x: _truncate(w, t, *x)),
    (
        ["arith.fptosi", "arith.fptoui"],
        lambda w, op, t, x: w.frozen(w.cast(_name(op), x[0], t.element)),
    ),
]
ELEMENTWISE: dict[str, Rule] = {name: rule for names, rule in _RULES for name in names}


def elementwise(w: Writer, op: Operation, operands: Sequence[Rows]) -> Rows:
    type = row_type(op, op.results[0].type)
    rows = range(row_count(op.results[0].type))
    return [
        ELEMENTWISE[op.name](w, op, type, [operand[row % len(operand)] for operand in operands])
        for row in rows
    ]


def extended(w: Writer, op: Operation, a: Rows, b: Rows) -> list[Rows]:
    """The low and high halves of a result that is twice as wide as its operands."""
    type = a[0].type
    is_signed = op.name == "arith.mulsi_extended"
    wide = f"i{type.bits * 2}"
    opcode = "add" if "add" in op.name else "mul"
    whole = [
        w.binary(opcode, w.resize(x, wide, signed=is_signed), w.resize(y, wide, signed=is_signed))
        for x, y in zip(a, b, strict=True)
    ]
    high = row_type(op, op.results[1].type).element
    return [
        [w.cast("trunc", row, type.element) for row in whole],
        [w.cast("trunc", w.binary("lshr", row, type.bits), high) for row in whole],
    ]


def _literal(type: Type, element: np.generic | NDArray[np.generic]) -> str:
    bits = signed(int.from_bytes(element.tobytes(), "little"), type.bits)
    return f"bitcast (i{type.bits} {bits} to {type.element})" if type.is_float else str(bits)


def constant(op: arith.ConstantOp) -> Rows:
    type, value = row_type(op, op.result.type), op.value
    if isinstance(value, IntegerAttr):
        return [type.constant(signed(value.value.data, type.bits))]
    if isinstance(value, FloatAttr):
        return [type.constant(_literal(type, float_array(value.value.data, value.type)))]
    if not isinstance(value, DenseIntOrFPElementsAttr):
        raise cannot_run(op, "whose value is a resource")
    values = dense_array(value)
    if not any(values.strides):
        return [type.constant(_literal(type, values.flat[0]))] * row_count(op.result.type)
    rows = np.reshape(values, (-1, type.lanes))
    return [vector_constant(type, [_literal(type, element) for element in row]) for row in rows]


def _reduce(
    w: Writer, op: vector.ReductionOp | vector.MultiReductionOp, row: Value, start: Value | None
) -> Value:
    kind, type = op.kind.data.value, row.type.scalar
    if (name := combiner_of_kind(kind, type.is_float)) is None:
        raise cannot_run(op, f"of kind {kind} on {type}")
    if type.is_float and kind in ("add", "mul"):
        start = start or type.constant("-0.0" if kind == "add" else "1.0")
        may_reorder = isinstance(op, vector.MultiReductionOp) or allows(op, FastMathFlag.REASSOC)
        return w.call(
            type, f"llvm.vector.reduce.f{kind}", start, row, flags="reassoc " if may_reorder else ""
        )
    total = w.call(type, f"llvm.vector.reduce.{_REDUCTIONS.get(kind, kind)}", row)
    if start is None:
        return total
    return (
        w.binary(_OPCODES[name], start, total)
        if name in _OPCODES
        else w.call(type, f"llvm.{_INTRINSICS[name]}", start, total)
    )


def _broadcast(w: Writer, op: stock_vector.BroadcastOp, source: Rows) -> Rows:
    shape, before = shape_of(op.vector.type), shape_of(op.source.type)
    lanes = row_type(op, op.vector.type).lanes
    if not vector.can_broadcast(op):
        raise cannot_run(op, "between these shapes")
    if source[0].type.lanes != lanes:
        source = [w.splat(w.extract(row, 0) if row.type.lanes else row, lanes) for row in source]
    picks = np.broadcast_to(np.arange(len(source)).reshape(before[:-1]), shape[:-1])
    return [source[row] for row in map(int, picks.flat)]


def _extract(w: Writer, op: stock_vector.ExtractOp, source: Rows) -> Rows:
    shape, position = shape_of(op.vector.type), integers_in(op.static_position)
    if not vector.extracts_known_place(op):
        raise cannot_run(op, "at a position that is dynamic or out of bounds")
    outer, rows = position[: len(shape) - 1], row_count(op.result.type)
    first = linear_index(outer, shape[: len(outer)]) * rows
    return (
        [w.extract(source[first], position[-1])]
        if len(position) == len(shape)
        else source[first : first + rows]
    )


def row_mask(w: Writer, row: Sequence[int], counts: Sequence[Value], lanes: int) -> Value:
    """The lanes of a row that are within `counts` along every dimension."""
    count = counts[-1]
    for index, limit in zip(row, counts, strict=False):
        count = w.select(w.compare("icmp sgt", limit, index), count, 0)
    return w.mask(count, lanes)


def vector_op(w: Writer, op: Operation, operands: Sequence[Rows]) -> Rows:
    type, shape = row_type(op, op.results[0].type), shape_of(op.results[0].type)
    match op:
        case ub.PoisonOp():
            ones = f"bitcast (i{type.bits} -1 to {type.element})" if type.is_float else -1
            return [type.constant(ones)] * row_count(op.result.type)
        case kernel.PickOp():
            return pick(w, [row for rows in operands for row in rows], integers_in(op.picks), type)
        case stock_vector.BroadcastOp():
            return _broadcast(w, op, operands[0])
        case stock_vector.ExtractOp():
            return _extract(w, op, operands[0])
        case vector.StepOp() if len(shape) == 1 and type.scalar == I64:
            return [iota(type)]
        case vector.CreateMaskOp():
            counts = [operand[0] for operand in operands]
            return [row_mask(w, row, counts, type.lanes) for row in np.ndindex(shape[:-1])]
        case vector.ReductionOp() if len(operands[0]) == 1:
            return [_reduce(w, op, operands[0][0], operands[1][0] if op.start else None)]
        case vector.MultiReductionOp() if (
            vector.reduces_rows(op) and operands[0][0].type.scalar == type.scalar
        ):
            rows, (starts,) = operands
            return [
                w.assemble(
                    [_reduce(w, op, row, w.extract(starts, i)) for i, row in enumerate(rows)]
                )
            ]
        case _:
            raise cannot_run(op, "in this form")

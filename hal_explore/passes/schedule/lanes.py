"""How the values in a `linalg.generic`'s body change from one vector lane to the next."""

from xdsl.dialects import arith
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import AnyFloat, IntegerAttr
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation, SSAValue

from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.semantics import COMBINERS
from hal_explore.dialects.shapes import integer_bits, stored_bits
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import linalg, memref
from hal_explore.dialects.upstream.affine import coefficients
from hal_explore.dialects.upstream.arith import allows

Steps = dict[SSAValue, int | None]
"""The values that vary along a loop, each with its stride if it is a linear index, else None."""


def is_load(op: Operation) -> bool:
    return isinstance(op, stock_tensor.ExtractOp | memref.ElementLoadOp)


def steps_along(op: linalg.GenericOp, loop: int) -> Steps | None:
    """What varies with a loop, or None if the body cannot run for several iterations at once."""
    block = op.body.block
    steps: Steps = {}
    for number, (operand, map) in enumerate(zip(op.operands, op.maps, strict=True)):
        moved = [expr for expr in map.results if loop in expr.used_dims()]
        if moved and (
            any(coefficients(expr) is None for expr in moved) or not _is_addressable(operand)
        ):
            return None
        if moved or number >= len(op.inputs):
            steps[block.args[number]] = None
    for inner in block.ops:
        if isinstance(inner, linalg.IndexOp) and inner.dim.value.data == loop:
            steps[inner.result] = 1
        elif inner.regions or isinstance(inner, memref.StoreOp):
            return None
        elif inner is not block.last_op and any(operand in steps for operand in inner.operands):
            if is_load(inner):
                if not _is_addressable(inner.operands[0]) or None in (
                    steps.get(i, 0) for i in inner.operands[1:]
                ):
                    return None
            elif not inner.name.startswith(("arith.", "math.", "kernel.pair_dot")):
                return None
            steps |= dict.fromkeys(inner.results, _step_of(inner, steps))
    every = (*block.args, *(result for inner in block.ops for result in inner.results))
    return (
        steps if all(integer_bits(v.type) or isinstance(v.type, AnyFloat) for v in every) else None
    )


def _is_addressable(source: SSAValue) -> bool:
    return (stored_bits(source.type) or 0) >= 8


def _step_of(op: Operation, steps: Steps) -> int | None:
    if op.name not in ("arith.addi", "arith.subi", "arith.muli") or op.results[0].type != INDEX:
        return None
    first, second = (steps.get(operand, 0) for operand in op.operands)
    if first is None or second is None:
        return None
    if op.name != "arith.muli":
        return first + second if op.name == "arith.addi" else first - second
    factor = op.operands[op.operands[0] in steps].owner
    if isinstance(factor, arith.ConstantOp) and isinstance(factor.value, IntegerAttr):
        return (first or second) * factor.value.value.data
    return None


def rounds(combiner: Operation) -> bool:
    """Whether a reduction with this op depends on the order of the terms."""
    return isinstance(combiner, arith.AddfOp | arith.MulfOp)


def is_narrow(combiner: Operation) -> bool:
    return (stored_bits(combiner.results[0].type) or 32) < 32


def product_added_by(combiner: Operation) -> arith.MulfOp | None:
    """The multiplication whose only use is as the term of this sum."""
    for operand in combiner.operands if isinstance(combiner, arith.AddfOp) else ():
        product = operand.owner
        if (
            isinstance(product, arith.MulfOp)
            and product.parent is combiner.parent
            and operand.has_one_use()
        ):
            return product
    return None


def reordered_combiners_of(op: linalg.GenericOp) -> list[Operation] | None:
    """`combiners_of`, unless a sum or product of floats must be taken in order."""

    def is_free(combiner: Operation) -> bool:
        return not rounds(combiner) or allows(combiner, FastMathFlag.REASSOC)

    combiners = combiners_of(op)
    return combiners if combiners and all(map(is_free, combiners)) else None


def combiners_of(op: linalg.GenericOp) -> list[Operation] | None:
    """For each output, the op that folds a new value into it, if each has just one."""
    found: list[Operation] = []
    for total, yielded in zip(op.body.block.args[len(op.inputs) :], op.yielded, strict=True):
        user = total.get_user_of_unique_use()
        if (
            user is not yielded.owner
            or user is None
            or user.name not in COMBINERS
            or not yielded.has_one_use()
        ):
            return None
        found.append(user)
    return found


def is_tiled_by_iree(op: linalg.GenericOp, function: Function) -> bool:
    """Whether IREE's code generation has put the op in a loop. It then chose the order of the sums."""
    return op.parent_op() is not function and "translation_info" in function.attributes

"""ROCm's `argmax`. One subgroup shares the search there; its answer is that of one loop."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from hal_explore.dialects.builder import Extent, Term
from hal_explore.dialects.microkernel import ARGMAX_TYPES
from hal_explore.dialects.shapes import is_tensor, stored_bits
from hal_explore.passes.extents import load, rank_of
from hal_explore.passes.microkernels.call import Call, Pointer, output_of
from hal_explore.passes.structured import fill


def argmax(call: Call) -> Sequence[SSAValue]:
    """The first of the greatest elements. NaN is passed over, and the outputs are not read."""
    b, (row, greatest, position) = call.b, call.pointers
    value_type, index_type = ARGMAX_TYPES[call.name]
    if stored_bits(row.element) != stored_bits(value_type) or position.element != index_type:
        raise call.refusal("these element types")
    length = call.size(call.numbers[0])

    def array(pointer: Pointer, count: Extent) -> tuple[SSAValue, list[Extent]]:
        """With the indices that come before an element's own."""
        rank = rank_of(pointer.base) if is_tensor(pointer.base.type) else 1
        return call.array(pointer, [*[1] * rank, count][1:]), [0] * (rank - 1)

    values, corner = array(row, length)

    def compare(index: Extent, best: Sequence[Term]) -> Sequence[Term]:
        value = b.cast("bitcast", load(b, values, [*corner, index]), value_type)
        is_greater = b.term(b.compare("ogt", value, best[0]))
        index = b.convert(index, index_type)
        return [b.select(is_greater, value, best[0]), b.select(is_greater, index, best[1])]

    start = [b.term(-math.inf, value_type), b.term(0, index_type)]
    value, index = b.loop((0, length, 1), compare, start)
    kept, _ = array(greatest, 1)
    if call.flags(known=-1):
        kept = output_of(fill(b, kept, b.cast("bitcast", value, greatest.element).value))
    return [kept, output_of(fill(b, array(position, 1)[0], index.value))]

"""What a dispatch computes, as a value that two compiles can be compared by."""

import hashlib
from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges
from hal_explore.dialects.hal.interface import SubspanOp, called_by
from hal_explore.dialects.opaque import is_opaque
from hal_explore.dialects.shapes import integer_bits
from hal_explore.reader.printer import print_ir


def fingerprint(export: ExportFacts, words: Sequence[int]) -> str:
    """Equal for kernels that store the same expressions of tensors of the same types.

    Names, bindings and offsets do not count, nor whether a number is a push constant or in the IR.
    """
    function = export.function
    assert function is not None
    ranges = launch_ranges(words)
    digests: dict[SSAValue | Block, str] = {}
    subspans: dict[SSAValue, int] = {}

    def of_value(value: SSAValue) -> str:
        if integer_bits(value.type) and (number := ranges.exact(value)) is not None:
            return f"{number} : {value.type}"
        if isinstance(op := value.owner, SubspanOp):  # They are numbered as they are first used.
            number = subspans.setdefault(value, len(subspans))
            return f"subspan {number} {value.type} {[*map(of_value, op.dynamic_dims)]}"
        return digests.get(value, "")

    def of_block(block: Block, depth: int) -> list[str]:
        for argument in block.args:
            digests[argument] = f"argument {argument.index} at {depth} : {argument.type}"
        described = [(op, of_op(op, depth)) for op in block.ops if not isinstance(op, SubspanOp)]
        # The rest count only through what uses them.
        return [digest for op, digest in described if op.regions or not op.results]

    def of_op(op: Operation, depth: int) -> str:
        named = op.properties | op.attributes
        settings = sorted((key, str(value)) for key, value in named.items() if key != "sym_name")
        operands = [*map(of_value, op.operands)]
        regions = [[of_block(block, depth + 1) for block in region.blocks] for region in op.regions]
        jumps = [to.parent and to.parent.get_block_index(to) for to in op.successors]
        name = print_ir(op).body if is_opaque(op) else op.name
        parts = name, settings, operands, [*map(str, op.result_types)], regions, jumps
        digest = hashlib.sha256(repr(parts).encode()).hexdigest()
        for result in op.results:
            digests[result] = f"{digest} {result.index}"
        return digest

    return " ".join(sorted(of_op(op, 0) for op in {function, *called_by(function)}))

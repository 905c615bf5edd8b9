"""Applies the rules of each dialect. Importing this module fills their table."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.matrix.gpu import MatrixType
from hal_explore.dialects.matrix.nvgpu import TOKEN
from hal_explore.dialects.matrix.vector_ext import ToLayoutOp
from hal_explore.dialects.opaque import cannot_run, is_opaque
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.editing import ops_in, replace, retype
from hal_explore.passes.matrix import amd as amd
from hal_explore.passes.matrix import cooperative
from hal_explore.passes.matrix import inner_tiled as inner_tiled
from hal_explore.passes.matrix import nvidia as nvidia
from hal_explore.passes.matrix import vector_ext as vector_ext
from hal_explore.passes.matrix.lowering import LOWERINGS, Lowering
from hal_explore.passes.matrix.products import Products


def lower_all(function: Function, b: Builder, ops: Sequence[Operation]) -> None:
    if unknown := next(filter(is_opaque, ops_in(function)), None):
        raise cannot_run(unknown)
    types = {op: (*op.operand_types, *op.result_types) for op in ops}
    matrices = {op: [type for type in types[op] if isinstance(type, MatrixType)] for op in ops}
    if any(matrices.values()) or any(TOKEN in listed for listed in types.values()):
        retype(function, _plain_type)
    lowering = Lowering(b, Products(b), matrices)
    # Layouts go last, since the rule for `inner_tiled` reads them.
    for op in sorted(ops, key=lambda op: isinstance(op, ToLayoutOp)):
        if rule := LOWERINGS.rule_for(op):
            b.before(op)
            replace(op, rule(lowering, op))
    lowering.products.finish()


def _plain_type(type: Attribute) -> Attribute:
    if isinstance(type, MatrixType):
        return cooperative.row_type(type)
    return INDEX if type == TOKEN else type

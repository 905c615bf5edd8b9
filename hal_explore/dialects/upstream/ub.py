"""The `ub` dialect."""

from xdsl.irdl import IRDLOperation, opt_prop_def, result_def, traits_def
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition


@op_definition
class PoisonOp(IRDLOperation):
    """A value that must not matter. We give it all bits set: NaN for a float, and -1 otherwise."""

    name = "ub.poison"
    value = opt_prop_def()
    """Only the generic form spells out `#ub.poison`."""
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "attr-dict (`<` $value^ `>`)? `:` type($result)"


OPS = (PoisonOp,)

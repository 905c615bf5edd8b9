"""What the ops of `iree_linalg_ext` share."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import IRDLOperation, traits_def, var_operand_def, var_result_def
from xdsl.traits import IsTerminator, Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at


@op_definition
class YieldOp(IRDLOperation):
    name = "iree_linalg_ext.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "attr-dict ($values^ `:` type($values))?"


class LinalgExtOp(IRDLOperation):
    """An op that gives a new tensor for each of its outputs, or writes them if they are memrefs."""

    tensors = var_result_def()

    @property
    def outputs(self) -> Sequence[SSAValue]:
        raise NotImplementedError

    def uses_values_of(self, operand: int) -> bool:
        """Whether the op reads an operand's elements, and not just its shape."""
        return True

    def verify_results(self) -> None:
        if self.results and list(self.result_types) != [output.type for output in self.outputs]:
            raise error_at(self, f"the results of {self.name} must have the types of its outputs")

    def verify_region(
        self, region: Region, takes: Sequence[Attribute], yields: Sequence[Attribute]
    ) -> None:
        """The region is one block, with these arguments, that yields values of these types."""
        ending = region.block.last_op if len(region.blocks) == 1 else None
        if (
            not isinstance(ending, YieldOp)
            or list(region.block.arg_types) != list(takes)
            or list(ending.operand_types) != list(yields)
        ):
            taken, yielded = (", ".join(map(str, types)) for types in (takes, yields))
            raise error_at(
                self, f"the region of {self.name} must take ({taken}) and yield ({yielded})"
            )

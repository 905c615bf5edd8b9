"""A program to reduce: one function of static tensors, with its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    ModuleOp,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from hal_explore.abi.tolerance import Values
from hal_explore.diagnosis.kernel_call import LEFTOVER
from hal_explore.dialects import util
from hal_explore.dialects.dense import numpy_type
from hal_explore.dialects.hal.executable import Function, function_named
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of
from hal_explore.dialects.syntax import index_attr
from hal_explore.passes.editing import erase, ops_in
from hal_explore.reader.printer import print_ir


def is_plain_tensor(type: Attribute) -> bool:
    """Whether an array can stand for it."""
    is_static = is_tensor(type) and DYNAMIC_INDEX not in shape_of(type)
    return is_static and numpy_type(element_of(type)) is not None


@dataclass(frozen=True, eq=False)
class Case:
    module: ModuleOp
    name: str
    inputs: Sequence[Values]
    has_leftovers: bool = False
    """Whether results go to storage that the caller gives, and that holds something already."""

    @property
    def function(self) -> Function:
        function = function_named(self.module.body.block, self.name)
        assert function is not None
        return function

    @property
    def body(self) -> Block:
        return self.function.body.block

    @property
    def ending(self) -> Operation:
        assert self.body.last_op is not None
        return self.body.last_op

    @cached_property
    def size(self) -> tuple[int, int]:
        """Its ops, and the elements of its inputs."""
        return len(ops_in(self.function)), sum(array.size for array in self.inputs)

    @cached_property
    def written(self) -> tuple[str, Sequence[Values]]:
        """Its text and all its arguments."""
        if not self.has_leftovers:
            return str(print_ir(self.module)), self.inputs
        twin = replace(self, module=self.module.clone())
        types = twin.ending.operand_types
        attributes = [DictionaryAttr({}) for _ in self.inputs]
        for number, type in enumerate(types):
            twin.body.insert_arg(type, len(twin.body.args)).name_hint = "storage"
            attributes.append(DictionaryAttr({"iree.abi.output": index_attr(number)}))
        twin.function.function_type = FunctionType.from_lists(twin.body.arg_types, types)
        twin.function.arg_attrs = ArrayAttr(attributes)
        return str(print_ir(twin.module)), [*self.inputs, *map(_leftovers, types)]

    def edited(self, edit: Callable[["Case", list[Values]], object]) -> "Case":
        """A copy that `edit` has changed, with its inputs, and without what is then unused."""
        inputs = list(self.inputs)
        twin = replace(self, module=self.module.clone(), inputs=inputs)
        edit(twin, inputs)
        for op in reversed(ops_in(twin.function)):
            # A function of tensors has no effects, so whatever has unused results can go.
            if op.results and not any(result.first_use for result in op.results):
                erase(op)
        for argument in reversed(twin.body.args):
            if not argument.first_use:
                del inputs[argument.index]
                twin.body.erase_arg(argument)
        function = twin.function
        function.function_type = FunctionType.from_lists(
            twin.body.arg_types, twin.ending.operand_types
        )
        function.arg_attrs = function.res_attrs = None
        _drop_unused_symbols(twin)
        return twin

    def twin_of(self, value: SSAValue, original: "Case") -> SSAValue:
        """The value here that is in the place of a result of `original`'s."""
        assert isinstance(value, OpResult)
        twin = ops_in(self.function)[ops_in(original.function).index(value.op)]
        return twin.results[value.index]


def _leftovers(type: Attribute) -> Values:
    dtype = numpy_type(element_of(type))
    assert dtype is not None
    byte = 1 if dtype == np.bool_ else LEFTOVER
    return np.full(shape_of(type), np.full(dtype.itemsize, byte, np.uint8).view(dtype)[0])


def _drop_unused_symbols(case: Case) -> None:
    """An initializer may use any, so a module that has one keeps them all."""
    tops = list(case.module.ops)
    if any(isinstance(op, util.InitializerOp) for op in tops):
        return
    by_name = {str(op.properties.get("sym_name")).strip('"'): op for op in tops}
    used: list[Operation] = [case.function]
    for user in used:
        for value in (value for op in user.walk() for value in op.properties.values()):
            found = isinstance(value, SymbolRefAttr) and by_name.get(value.root_reference.data)
            if found and found not in used:
                used.append(found)
    for op in tops:
        if op not in used and isinstance(op, Function | util.GlobalOp):
            erase(op)

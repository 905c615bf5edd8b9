"""The `vm` ops that `hal-to-vm` makes."""

from xdsl.ir import SSAValue

from hal_explore.dialects import vm
from hal_explore.errors import Error
from hal_explore.interpreter import imports, scalars
from hal_explore.interpreter.core import Exit, Frame, Results, runs


@runs(vm.ReturnOp)
def run_return(frame: Frame, op: vm.ReturnOp) -> Exit:
    return Exit(frame.values(op.operands))


@runs(vm.ConstOp)
def run_constant(frame: Frame, op: vm.ConstOp) -> Results:
    return [scalars.scalar(op.number.value.data, op.result.type)]


@runs(vm.CallOp)
def run_call(frame: Frame, op: vm.CallOp) -> Results:
    declaration = frame.symbol(op.callee)
    implementation = imports.IMPORTS.get(op.callee.root_reference.data)
    if not isinstance(declaration, vm.ImportOp) or implementation is None:
        return frame.call(op, op.callee)
    if (op.types, op.result_types) != (declaration.type.inputs, declaration.type.outputs.data):
        raise Error(f"{op.callee} has the type {declaration.type}")
    arguments = {
        name.data: frame[given] if isinstance(given, SSAValue) else frame.values(given)
        for name, given in zip(declaration.parameters, op.arguments, strict=True)
    }
    try:
        result = implementation(**arguments)
    except (TypeError, AttributeError):
        raise Error(f"the declaration of {op.callee} is not the runtime's") from None
    return [result for _ in op.results]

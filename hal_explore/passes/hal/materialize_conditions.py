from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    i1,
    i32,
)
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from hal_explore.abi.features import CATEGORY, bits_of, is_covered_by_queries
from hal_explore.dialects.hal.attributes import DeviceType, TargetAttr
from hal_explore.dialects.hal.executable import (
    ConditionOp,
    DeviceQueryOp,
    ReturnOp,
    VariantOp,
    variants_in,
)
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.spirv import environment
from hal_explore.passes.editing import erase


@dataclass(frozen=True)
class MaterializeConditions(ModulePass):
    """Each SPIR-V variant lists the features that it needs, and has a condition that tests all their bits."""

    name = "materialize-executable-conditions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for variant in variants_in(op):
            is_done = environment.FEATURE_LIST in environment.configuration(variant)
            if not is_done and (
                "spirv" in variant.target.format.data or environment.spirv_modules(variant)
            ):
                _materialize(variant)


def _materialize(variant: VariantOp) -> None:
    for name in environment.declared_capabilities(variant) or ():
        if not is_covered_by_queries(name):
            raise error_at(
                variant, f"no device query tells whether a device has the capability {name}"
            )
    masks = bits_of(environment.required_features(variant))
    target = variant.target
    listed = ArrayAttr(
        [target.backend, *(StringAttr(f"{key}={mask}") for key, mask in masks.items())]
    )
    kept = {
        key: value
        for key, value in environment.configuration(variant).items()
        if key != environment.TARGET_ENV
    }
    configuration = DictionaryAttr(
        dict(sorted((kept | {environment.FEATURE_LIST: listed}).items()))
    )
    variant.target = TargetAttr(target.backend, target.format, configuration)
    if not masks:
        return
    if not (
        condition := next((op for op in variant.body.ops if isinstance(op, ConditionOp)), None)
    ):
        condition = _always(variant)
    for block in condition.body.blocks:
        if isinstance(ending := block.last_op, ReturnOp):
            result = ending.operands[0]
            erase(ending)
            _test(block, condition.body.blocks[0].args[0], result, masks)
            for inner in block.ops:
                inner.location = variant.location


def _always(variant: VariantOp) -> ConditionOp:
    true = arith.ConstantOp(IntegerAttr(-1, i1))
    block = Block([true, ReturnOp(true)], arg_types=[DeviceType()])
    type = FunctionType.from_lists([DeviceType()], [i1])
    condition = ConditionOp.create(
        properties={"function_type": type}, regions=[Region(block)], location=variant.location
    )
    if first := variant.body.block.first_op:
        variant.body.block.insert_op_before(condition, first)
    else:
        variant.body.block.add_op(condition)
    return condition


def _test(block: Block, device: SSAValue, result: SSAValue, masks: Mapping[str, int]) -> None:
    def add(op: Operation) -> SSAValue:
        block.add_op(op)
        return op.results[-1]

    for key, mask in masks.items():
        properties = {
            "category": StringAttr(CATEGORY),
            "key": StringAttr(key),
            "default_value": IntegerAttr(0, i32),
        }
        add(
            query := DeviceQueryOp.create(
                operands=[device], result_types=[i1, i32], properties=properties
            )
        )
        query.ok.name_hint = "ok"
        query.value.name_hint = "value"
        wanted = add(arith.ConstantOp(IntegerAttr(mask, i32)))
        has_all = add(arith.CmpiOp(add(arith.AndIOp(query.value, wanted)), wanted, "eq"))
        result = add(arith.AndIOp(result, add(arith.AndIOp(query.ok, has_all))))
    block.add_op(ReturnOp(result))

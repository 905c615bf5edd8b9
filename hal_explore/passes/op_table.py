"""A table from op classes to the rules that one pass applies to them."""

from collections.abc import Callable
from typing import Generic, TypeVar, cast

from xdsl.ir import Operation

_State = TypeVar("_State")
_Result = TypeVar("_Result")
_Op = TypeVar("_Op", bound=Operation)


class OpTable(Generic[_State, _Result]):
    """A rule takes the pass's state, usually a `Builder`, and the op. It covers subclasses too."""

    def __init__(self) -> None:
        self._rules: dict[type, Callable[[_State, Operation], _Result]] = {}

    def register(
        self, *classes: type[_Op]
    ) -> Callable[[Callable[[_State, _Op], _Result]], Callable[[_State, _Op], _Result]]:
        """A decorator that makes a function the rule for these ops."""

        def add(rule: Callable[[_State, _Op], _Result]) -> Callable[[_State, _Op], _Result]:
            for op_class in classes:
                assert op_class not in self._rules, f"{op_class.__name__} has a rule already"
                self._rules[op_class] = cast(Callable[[_State, Operation], _Result], rule)
            return rule

        return add

    def rule_for(self, op: Operation) -> Callable[[_State, Operation], _Result] | None:
        for op_class in type(op).__mro__:
            if op_class in self._rules:
                return self._rules[op_class]
        return None

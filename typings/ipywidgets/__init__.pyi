# ipywidgets ships no types. These cover the part of it that `views/live/` uses.

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar, overload

from traitlets import HasTraits

_Value = TypeVar("_Value")

class Widget(HasTraits):
    def __init__(self, **traits: object) -> None: ...
    def close(self) -> None: ...
    def observe(self, handler: Callable[[Any], object], names: str) -> None: ...  # pyright: ignore[reportIncompatibleMethodOverride]
    def hold_sync(self) -> AbstractContextManager[None]: ...
    def _repr_mimebundle_(self, **kwargs: object) -> dict[str, object]: ...

class Layout(Widget):
    display: str | None

class DOMWidget(Widget):
    layout: Layout

class Box(DOMWidget):
    def __init__(self, children: Sequence[Widget], **traits: object) -> None: ...

class HBox(Box): ...
class VBox(Box): ...

class Button(DOMWidget):
    disabled: bool
    def on_click(self, callback: Callable[[Button], object]) -> None: ...

class _Control(DOMWidget, Generic[_Value]):
    value: _Value
    def __init__(self, value: _Value = ..., **traits: object) -> None: ...

class Checkbox(_Control[bool]): ...
class Label(_Control[str]): ...
class Text(_Control[str]): ...

class IntSlider(_Control[int]):
    max: int

class BoundedIntText(_Control[int]):
    max: int

class _Selection(DOMWidget, Generic[_Value]):
    value: _Value
    @overload
    def __init__(self, *, options: Sequence[tuple[str, _Value]], **traits: object) -> None: ...
    @overload
    def __init__(self, *, options: Sequence[_Value], **traits: object) -> None: ...

class Dropdown(_Selection[_Value]): ...
class ToggleButtons(_Selection[_Value]): ...

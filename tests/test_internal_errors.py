"""A bug of ours is never passed off as a fault in the user's input, nor the other way round."""

from dataclasses import dataclass

import pytest
from xdsl.passes import ModulePass

import hal_explore as hx
from hal_explore.dialects.registry import OPS
from hal_explore.passes import PASSES
from hal_explore.reader import parser, verify

TEXT = """func.func @f() -> index {
  %x = hal.interface.workgroup.id[0] : index
  return %x : index
}"""


@pytest.mark.parametrize(
    ("owner", "name", "work"),
    [
        (OPS["hal.interface.workgroup.id"], "parse", "reading hal.interface.workgroup.id"),
        (parser, "location_at", "reading"),
        (verify, "_verify_branches", "verifying hal.interface.workgroup.id"),
        (PASSES["hal-flatten-sets"](), "apply", "running the pass hal-flatten-sets"),
    ],
)
def test_a_bug_of_ours_says_that_it_is_one(owner, name, work, monkeypatch, internal_errors):
    monkeypatch.setattr(owner, name, None)
    with pytest.raises(hx.Error, match=rf"(?s)^internal error while {work}.*a bug in") as caught:
        hx.parse(f"{TEXT}\n// -----\n", part=0).apply("hal-flatten-sets")
    assert isinstance(caught.value.__cause__, TypeError)
    assert internal_errors.pop() is caught.value


def test_a_failure_of_a_users_pass_is_not_ours():
    @dataclass(frozen=True)
    class Broken(ModulePass):
        name = "broken"

        def apply(self, ctx, op):
            raise KeyError("theirs")

    with pytest.raises(hx.Error, match=r"^the pass broken failed: KeyError"):
        hx.parse(TEXT).apply(Broken())


@pytest.mark.parametrize("type", ["tensor<=x8xf32>", "!my.type<=]"])
def test_a_type_whose_bracket_reads_as_a_comparison_is_bad_input(type):
    with pytest.raises(hx.Error, match=r"^expected"):
        hx.parse(f"func.func private @f({type})")


@pytest.mark.parametrize(
    ("value", "type"), [("1 : i32", "f32"), ("1.0 : f32", "i32"), ("1.0 : f16", "f32")]
)
def test_a_fill_with_a_value_of_another_type_is_bad_input(value, type):
    text = f"""util.func public @main() {{
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %value = arith.constant {value}
      %all = stream.resource.alloc uninitialized : !stream.resource<external>{{%c4}}
      %done = stream.cmd.execute with(%all as %r: !stream.resource<external>{{%c4}}) {{
        stream.cmd.fill %value, %r[%c0 for %c4] : {type} -> !stream.resource<external>{{%c4}}
      }} => !stream.timepoint
      util.return
    }}"""
    with pytest.raises(hx.Error, match=f"different types: .* and {type}"):
        hx.parse(text)["main"]()

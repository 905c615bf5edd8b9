"""What the table says of ops, and the small ops that IREE's own programs seldom reach."""

import pytest

import hal_explore as hx
from hal_explore.dialects.hal.executable import function_named
from hal_explore.interpreter import Program
from hal_explore.reader.text import read_text

RESOURCE = "!stream.resource<staging>{%n}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%0 = util.align %n, %n : index", True),
        ("%0 = util.global.load @fixed : index", True),
        ("util.call @allocates(%n) : (index) -> ()", True),
        ("%0 = util.global.load @counter : index", False),
        ("util.call @counts(%n) : (index) -> ()", False),
        ("util.call @missing(%n) : (index) -> ()", False),
        (
            f"%r = stream.resource.alloc : {RESOURCE}\n%0 = stream.resource.load %r[%n] : {RESOURCE} -> i8",
            False,
        ),
        ("some.unknown_op %n", False),
    ],
)
def test_whether_shapes_alone_decide_a_functions_commands(body, expected):
    text = f"""util.global private @fixed = 4 : index
    util.global private mutable @counter : index
    util.func private @allocates(%n: index) {{
      %r = stream.resource.alloc : {RESOURCE}
      util.return
    }}
    util.func private @counts(%n: index) {{
      util.global.store %n, @counter : index
      util.return
    }}
    util.func @main(%n: index) {{
      {body}
      util.return
    }}"""
    table = read_text(text, "<text>").body.block
    program = Program(table, queue=None)
    assert program.depends_on_shapes_alone(function_named(table, "main")) == expected


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("util.align %a, %b", lambda a, b: -(-a // b) * b),
        ("util.range.min %a, %b", min),
        ("util.range.max %a, %b", max),
        ("util.switch index from [%b, %a] at %a else %b", lambda a, b: a if a == 1 else b),
    ],
)
def test_an_op_on_indices(op, expected):
    main = hx.parse(f"""util.func @main(%a: index, %b: index) -> index {{
      %0 = {op} : index
      util.return %0 : index
    }}""")["main"]
    for a, b in (0, 4), (1, 8), (9, 4), (64, 64):
        assert main(a, b) == expected(a, b)


def test_a_device_that_an_alias_names_is_not_null():
    main = hx.parse("""#device = #hal.device.target<"local"> : !hal.device
    util.global private @device = #device
    util.func @main() -> (i1, i1) {
      %device = util.global.load @device : !hal.device
      %null = util.null : !hal.device
      %same = util.cmp.eq %device, %device : !hal.device
      %differs = util.cmp.ne %device, %null : !hal.device
      util.return %same, %differs : i1, i1
    }""")["main"]
    assert main() == (True, True)

"""Which buffers a recording's picture has room for."""

import hal_explore as hx


def test_the_picture_of_many_buffers_keeps_the_busiest():
    """Eight results are each written once, and the last buffer eight times."""
    size, type = "{%c4}", "!stream.resource<external>"
    names = [*(f"%r{number}" for number in range(8)), "%busy"]
    allocations = [f"{name} = stream.resource.alloc uninitialized : {type}{size}" for name in names]
    fills = [
        f"""stream.cmd.execute with({name} as %a: {type}{size}) {{
          stream.cmd.fill %zero, %a[%c0 for %c4] : i32 -> {type}{size} }} => !stream.timepoint"""
        for name in (*names, *["%busy"] * 7)
    ]
    constants = (
        "%c0 = arith.constant 0 : index",
        "%c4 = arith.constant 4 : index",
        "%zero = arith.constant 0 : i32",
    )
    body = "\n".join((*constants, *allocations, *fills, "util.return"))
    html = hx.parse(f"util.func public @main() {{ {body} }}")["main"].record()._repr_html_()
    assert ">ext 8<" in html
    assert ">ext 7<" not in html

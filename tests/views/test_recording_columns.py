"""A static picture has room for only some of a model, and must still be true of all of it."""

import re

import hal_explore as hx

SIZE = "{%c8}"


def fills(lifetimes, uses, last=""):
    """A function that fills 4 bytes of each buffer in `uses`, by its number."""
    types = [f"!stream.resource<{lifetime}>{SIZE}" for lifetime in lifetimes]
    lines = [
        *(f"%c{n} = arith.constant {n} : index" for n in (0, 4, 8)),
        "%zero = arith.constant 0 : i32",
        *(f"%r{n} = stream.resource.alloc uninitialized : {type}" for n, type in enumerate(types)),
        f"stream.cmd.execute with({', '.join(f'%r{n} as %a{n}: {type}' for n, type in enumerate(types))}) {{",
        *(f"stream.cmd.fill %zero, %a{n}[%c0 for %c4] : i32 -> {types[n]}" for n in uses),
        last,
        "} => !stream.timepoint",
    ]
    text = "\n".join(("util.func public @main() {", *lines, "util.return", "}"))
    return hx.parse(text)["main"].record()


def test_many_buffers_of_a_kind_share_a_column_and_none_is_left_out():
    recording = fills(["constant"] * 20 + ["external", "external", "transient"], range(23))
    html = recording._repr_html_()
    for heading in ("20 weights", "ext 0", "ext 1", "transient 0"):
        assert f">{heading}<" in html
    assert re.findall(r'title="writes (.*?)\[', html) == [b.name for b in recording.buffers]


def test_a_picture_shows_and_numbers_the_command_of_its_first_finding():
    type = f"!stream.resource<transient>{SIZE}"
    copy = f"stream.cmd.copy %a0[%c4], %a0[%c0], %c4 : {type} -> {type}"
    recording = fills(["transient"], [0] * 70, copy)
    for shown in (repr(recording), recording._repr_html_()):
        assert "uninitialized-read, command 70, line" in shown
        assert "70 copy" in shown
    assert "commands 23 to 70 of 71" in recording._repr_html_()


def test_a_module_of_many_exports_counts_and_lists_them_all():
    text = str(hx.example("chain"))
    start, end = text.index("  hal.executable private"), text.index("  util.func public")
    copies = [text[start:end].replace("dispatch_0", f"dispatch_{n}") for n in range(30)]
    html = hx.parse(text[:start] + "".join(copies) + text[end:])._repr_html_()
    assert "30 matmul" in html
    assert ">chain_dispatch_29_matmul_Dx8x8_f32<" in html

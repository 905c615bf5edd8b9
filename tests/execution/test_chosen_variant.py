"""Plans, recordings and comparisons follow the variant that runs, and not the first."""

import numpy as np
import pytest

import hal_explore as hx

N = 1024
LAYOUT = "#hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>"
NEVER = "%no = arith.constant false\nhal.return %no : i1"


def copying(name, count, element="f32"):
    whole, part = f"tensor<{N}x{element}>", f"tensor<{count}x{element}>"
    source, target = (f"!flow.dispatch.tensor<{each}only:{whole}>" for each in ("read", "write"))
    place = f"offsets = [0], sizes = [{count}], strides = [1]"
    return f"""func.func @{name}() {{
      %a = hal.interface.binding.subspan layout({LAYOUT}) binding(0) : {source}
      %b = hal.interface.binding.subspan layout({LAYOUT}) binding(1) : {target}
      %v = flow.dispatch.tensor.load %a, {place} : {source} -> {part}
      flow.dispatch.tensor.store %v, %b, {place} : {part} -> {target}
      return
    }}"""


def variant(name, functions, more=""):
    return f"""hal.executable.variant @{name} target(<"llvm-cpu", "any">) {{
      hal.executable.export @k ordinal(0) layout({LAYOUT}) {more}
      builtin.module {{ {functions} }}
    }}\n"""


def program(variants, element="f32", size=4):
    resource, tensor = "!stream.resource<external>{%n}", f"tensor<{N}x{element}>"
    return hx.parse(f"""hal.executable @e {{ {variants} }}
    util.func public @main(%x: !hal.buffer_view) -> !hal.buffer_view {{
      %c0 = arith.constant 0 : index
      %n = arith.constant {N * size} : index
      %in = stream.tensor.import %x : !hal.buffer_view -> {tensor} in {resource}
      %out = stream.resource.alloc uninitialized : {resource}
      %t = stream.cmd.execute with(%in as %p: {resource}, %out as %q: {resource}) {{
        stream.cmd.dispatch @e::@first::@k {{
          ro %p[%c0 for %n] : {resource},
          wo %q[%c0 for %n] : {resource}
        }}
      }} => !stream.timepoint
      %done = stream.timepoint.await %t => %out : {resource}
      %view = stream.tensor.export %done : {tensor} in {resource} -> !hal.buffer_view
      util.return %view : !hal.buffer_view
    }}""")["main"]


COPY_TWO = {
    "variant": variant(
        "first", copying("k", N), f"\nhal.executable.condition(%d: !hal.device) -> i1 {{ {NEVER} }}"
    )
    + variant("second", copying("k", 2)),
    "fallback": variant(
        "first",
        copying("k", N) + copying("other", 2),
        f"""condition(%d: !hal.device) -> i1 {{ {NEVER} }} fallback(@other)
        hal.executable.export @other ordinal(1) layout({LAYOUT})""",
    ),
}


@pytest.mark.parametrize("by", COPY_TWO)
def test_what_the_chosen_export_does_not_write_is_zero(by, device):
    main, dirty, ones = (
        program(COPY_TWO[by]),
        program(variant("first", copying("k", N))),
        np.ones(N, np.float32),
    )
    for _ in range(3):
        dirty(7 * ones, device=device)
        assert np.asarray(main(ones, device=device)).tolist() == [1, 1] + [0] * (N - 2)


@pytest.mark.parametrize("by", COPY_TWO)
def test_a_recording_has_the_chosen_export(by):
    (command,) = program(COPY_TWO[by]).record(f"{N}xf32").commands
    assert [each.length for each in command.writes] == [8]
    assert "sizes = [2]" in str(command.kernel)


def test_complex_results_are_compared_with_a_tolerance():
    values = np.full(N, complex(np.nan, 1), np.complex64)
    main = program(variant("first", copying("k", N, "complex<f32>")), "complex<f32>", 8)
    assert hx.compare(main, values).first_difference is None

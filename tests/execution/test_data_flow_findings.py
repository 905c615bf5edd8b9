"""Findings about how bytes flow between a call's arguments, commands and results."""

import tracemalloc

import numpy as np
import pytest
import real_iree
from hypothesis import given
from hypothesis import strategies as st

import hal_explore as hx

RESOURCE = "!stream.resource<external>{%c64}"


def program(commands, grouping="stream.cmd.serial"):
    """Runs fills and copies on one new buffer of 64 bytes, which it returns."""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(65))
    return hx.parse(f"""util.func public @main() -> !hal.buffer_view {{
      {constants}
      %byte = arith.constant 1 : i8
      %made = stream.resource.alloc uninitialized : {RESOURCE}
      %done = stream.cmd.execute with(%made as %r: {RESOURCE}) {{
        {grouping} {{
          {chr(10).join(commands)}
        }}
      }} => !stream.timepoint
      %ready = stream.timepoint.await %done => %made : {RESOURCE}
      %view = stream.tensor.export %ready : tensor<64xi8> in {RESOURCE} -> !hal.buffer_view
      util.return %view : !hal.buffer_view
    }}""")["main"]


def fill(start, size):
    return f"stream.cmd.fill %byte, %r[%c{start} for %c{size}] : i8 -> {RESOURCE}"


def copy(source, start, size):
    return f"stream.cmd.copy %r[%c{source}], %r[%c{start}], %c{size} : {RESOURCE} -> {RESOURCE}"


def test_a_result_that_nothing_writes_is_a_finding():
    (finding,) = program([fill(0, 16), fill(24, 40)]).record().findings
    assert finding.kind == "unwritten-result"
    assert "result 0 is external 0[0:64], of which nothing wrote 8 bytes" in finding.message
    assert program([fill(0, 32), fill(24, 40)]).record().findings == []


def test_a_tensor_empty_that_is_returned_is_a_finding():
    text = """func.func @main() -> tensor<4xf32> {
      %0 = tensor.empty() : tensor<4xf32>
      return %0 : tensor<4xf32>
    }"""
    findings = hx.parse(real_iree.sources(text))["main"].record().findings
    assert [finding.kind for finding in findings] == ["unwritten-result"]


def test_an_import_of_fewer_bytes_than_its_type_is_refused_and_found():
    text = """func.func @main(%t: !torch.vtensor<[6],f32>, %i: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],f32> {
      %d = torch.constant.int 0
      %0 = torch.aten.index_select %t, %d, %i : !torch.vtensor<[6],f32>, !torch.int, !torch.vtensor<[4],si64> -> !torch.vtensor<[4],f32>
      return %0 : !torch.vtensor<[4],f32>
    }"""
    main = hx.iree.sources(text, flags=["--iree-input-demote-i64-to-i32"])["main"]
    arguments = np.arange(6, dtype="f4"), np.int64([1, 2, 3, 4])
    for call in (main, lambda *given: hx.compare(main, *given)):
        with pytest.raises(hx.Error, match="imports 16 bytes, but a tensor of 4xi64 has 32"):
            call(*arguments)
    assert [finding.kind for finding in main.record(*arguments).findings] == ["short-import"]


PLACES = st.integers(0, 48)


@given(st.lists(st.tuples(st.none() | PLACES, PLACES, st.integers(1, 16)), min_size=1, max_size=6))
def test_findings_agree_with_a_search_byte_by_byte(commands):
    lines = [fill(*rest) if source is None else copy(source, *rest) for source, *rest in commands]
    findings = program(lines, "stream.cmd.concurrent").record().findings
    read, written, hazards, unwritten = set(), set(), set(), set()
    for number, (source, start, size) in enumerate(commands):
        reads = set() if source is None else set(range(source, source + size))
        writes = set(range(start, start + size))
        if writes & (read | written) or reads & written:
            hazards.add(number)
        if reads - written:
            unwritten.add(number)
        read, written = read | reads, written | writes
    assert {found.command for found in findings if found.kind == "hazard"} == hazards
    assert {found.command for found in findings if found.kind == "uninitialized-read"} == unwritten


def test_each_conflicting_command_has_one_finding():
    findings = program([fill(0, 64)] * 1000, "stream.cmd.concurrent").record().findings
    assert [finding.command for finding in findings] == list(range(1, 1000))
    assert "may run with command 0, fill" in findings[0].message


def test_a_recording_takes_memory_in_proportion_to_its_commands():
    main = hx.parse(f"""util.func public @main(%n: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c64 = arith.constant 64 : index
      %byte = arith.constant 1 : i8
      %made = stream.resource.alloc uninitialized : {RESOURCE}
      scf.for %i = %c0 to %n step %c1 {{
        %done = stream.cmd.execute with(%made as %r: {RESOURCE}) {{
          {fill(0, 64)}
        }} => !stream.timepoint
        %ready = stream.timepoint.await %done => %made : {RESOURCE}
      }}
      util.return
    }}""")["main"]

    def bytes_for_each(count):
        tracemalloc.start()
        try:
            assert len(main.record(count).commands) == count
            return tracemalloc.get_traced_memory()[1] / count
        finally:
            tracemalloc.stop()

    main.record(1)
    assert bytes_for_each(8000) < 1.2 * bytes_for_each(1000)

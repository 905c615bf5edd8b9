"""What a checked run finds in a kernel with threads, and what it must let pass."""

import re

import numpy as np
import pytest
from threaded import line_with, per_thread, per_thread_text, threaded

import hal_explore as hx

X = np.arange(1, 9, dtype=np.int32)
TILE = "memref<8xi32, SHARED>"
REVERSE = f"""%tile = memref.alloc() : {TILE}
    %mirror = arith.subi %c7, %t : index
    memref.store %x, %tile[%t] : {TILE}
    gpu.barrier // first
    %y = memref.load %tile[%mirror] : {TILE}
    gpu.barrier // second
    memref.store %y, %tile[%t] : {TILE}"""


def findings_of(body, **options):
    text = per_thread_text(body, 8, **options)
    return text, hx.parse(text)["kernel"].inspect(X).findings


def test_barriers_leave_nothing_to_find():
    assert findings_of(REVERSE)[1] == []


def test_read_of_what_another_thread_writes():
    text, findings = findings_of(REVERSE.replace("gpu.barrier // first", ""))
    store, load = line_with(text, "store %x"), line_with(text, "%y = memref.load")
    assert [(f.kind, f.line, f.workgroup, f.thread, f.offset) for f in findings] == [
        ("race", store, (0, 0, 0), (4, 0, 0), 16),
        ("race", load, (0, 0, 0), (4, 0, 0), 12),
    ]
    assert f"this writes what thread (3, 0, 0) reads at line {load}," in findings[0].message
    assert f"this reads what thread (3, 0, 0) writes at line {store}," in findings[1].message


def test_write_over_what_another_thread_still_reads():
    text, findings = findings_of(REVERSE.replace("gpu.barrier // second", ""))
    assert ("race", line_with(text, "store %y, %tile")) in [(f.kind, f.line) for f in findings]


def test_barrier_orders_only_the_memory_that_it_names():
    fenced = "gpu.barrier memfence [#gpu.address_space<global>]"
    assert {f.kind for f in findings_of(REVERSE.replace("gpu.barrier", fenced))[1]} == {"race"}


def test_subgroup_op_is_no_barrier():
    reduction = "%sum = gpu.subgroup_reduce add %x : (i32) -> i32"
    _, findings = findings_of(REVERSE.replace("gpu.barrier // first", reduction))
    assert [finding.kind for finding in findings] == ["race"]


@pytest.mark.parametrize(("stored", "kinds"), [("%sum", []), ("%x", ["race"])])
def test_threads_may_all_store_the_same_value_to_a_binding(stored, kinds):
    body = f"""%in = SUBSPAN(0) flags(ReadOnly) : memref<8xi32>
        %out = SUBSPAN(1) : memref<1xi32>
        %t = gpu.thread_id y
        %x = memref.load %in[%t] : memref<8xi32>
        %sum = gpu.subgroup_reduce add %x : (i32) -> i32
        memref.store {stored}, %out[%c0] : memref<1xi32>"""
    findings = threaded(body, (1, 8, 1)).inspect(X).findings
    assert [(f.kind, f.binding, f.thread) for f in findings] == [(k, 1, (0, 1, 0)) for k in kinds]


@pytest.mark.parametrize(("read", "kinds"), [("%pair", set()), ("%other", {"race"})])
def test_threads_that_store_the_same_value_may_read_it_back(read, kinds):
    body = f"""%tile = memref.alloc() : {TILE}
        %pair = arith.divui %t, %c2 : index
        %other = arith.xori %pair, %c1 : index
        %sum = gpu.subgroup_reduce add %x cluster(size = 2) : (i32) -> i32
        memref.store %sum, %tile[%pair] : {TILE}
        %all = gpu.subgroup_reduce add %x : (i32) -> i32
        %y = memref.load %tile[{read}] : {TILE}"""
    assert {finding.kind for finding in findings_of(body)[1]} == kinds


def test_threads_that_all_add_to_one_element_race():
    body = f"""%tile = memref.alloc() : {TILE}
        %old = memref.load %tile[%c0] : {TILE}
        %y = arith.addi %old, %x : i32
        memref.store %y, %tile[%c0] : {TILE}"""
    assert {finding.kind for finding in findings_of(body)[1]} == {"race"}


def test_barrier_that_some_threads_skip():
    body = """scf.for %i = %t to %c6 step %c1 {
          gpu.barrier
        }
        %y = arith.addi %x, %x : i32"""
    text, (finding,) = findings_of(body)
    assert (finding.kind, finding.line) == ("divergent-barrier", line_with(text, "gpu.barrier"))
    assert "thread (6, 0, 0) does not" in finding.message


@pytest.mark.parametrize("limit", [8, 9])
def test_unwritten_workgroup_memory_is_a_fault_only_if_it_is_used(limit):
    padded = "memref<10xi32, SHARED>"
    body = f"""%tile = memref.alloc() : {padded}
        memref.store %x, %tile[%t] : {padded}
        gpu.barrier
        %next = arith.addi %t, %c1 : index
        %padding = memref.load %tile[%c9] : {padded}
        %theirs = memref.load %tile[%next] : {padded}
        %is_wanted = arith.cmpi ult, %next, %c{limit} : index
        %is_never = arith.cmpi eq, %x, %padding : i32
        %own = arith.select %is_never, %padding, %x : i32
        %y = arith.select %is_wanted, %theirs, %own : i32"""
    text, findings = findings_of(body)
    fault = "uninitialized-read", line_with(text, "%theirs ="), (7, 0, 0), 32
    assert [(f.kind, f.line, f.thread, f.offset) for f in findings] == [fault][: limit - 8]


def test_access_out_of_bounds_names_its_thread():
    body = """%next = arith.addi %t, %c1 : index
        %y = memref.load %in[%next] : memref<8xi32>"""
    _, (finding,) = findings_of(body)
    assert (finding.kind, finding.thread) == ("out-of-bounds", (7, 0, 0))
    assert finding.message.startswith("workgroup (0, 0, 0), thread (7, 0, 0), bytes 32 to 36")


def test_which_thread_holds_which_element():
    body = """%pair = arith.divui %t, %c2 : index
        %mirror = arith.subi %c7, %pair : index
        %y = memref.load %in[%mirror] : memref<8xi32>
        %both = arith.addi %x, %y : i32"""
    run = per_thread(body, 8).inspect(X)
    assert list(run.writing_threads(1)[::4]) == list(range(8))
    assert list(run.reading_threads(0)[::4]) == [run.NOBODY] * 4 + [run.SEVERAL] * 4
    assert "1 workgroup of 8 threads, 0 findings" in repr(run)
    html = per_thread(REVERSE, 8).inspect(X)._repr_html_()
    assert "Threads of workgroup (0, 0, 0)" in html
    assert "workgroup memory read" in html


def test_the_map_of_workgroups_is_folded_if_there_is_only_one():
    alone, several = (per_thread(REVERSE, 8, workgroups=n).inspect(X)._repr_html_() for n in (1, 2))
    assert re.search(r"<details(?![^>]* open)[^>]*><summary[^>]*>Workgroups<", alone)
    assert ">Workgroups<" not in several


COLLIDING = """%out = SUBSPAN(0) : memref<12xi32>
    %id = hal.interface.workgroup.id[0] : index
    %is_nine = arith.cmpi eq, %id, %c9 : index
    %is_ten = arith.cmpi eq, %id, %c10 : index
    %own = arith.select %is_nine, %c1, %id : index
    %place = arith.select %is_ten, %c40, %own : index
    %value = arith.index_cast %id : index to i32
    memref.store %value, %out[%place] : memref<12xi32>"""


def test_sliding_to_a_workgroup_shows_its_own_faults():
    explorer = threaded(COLLIDING, (1, 1, 1), workgroups=12).inspect().explore()
    shown = {}
    for number in (1, 2, 9, 10):
        explorer.controls[0].value = number
        shown[number] = explorer.panel.html
    assert "0 findings" in shown[2]
    for racer in (1, 9):
        assert "1 finding" in shown[racer]
        assert 'title="!"' in shown[racer]
    assert "goes out of bounds, at bytes 160 to 164" in shown[10]
    explorer.close()


def test_nearby_workgroups_differ_in_colour():
    from hal_explore.views.thread_maps import look

    colours = np.array([look(n)[0].partition("(")[2].split(",")[:3] for n in range(64)], int)
    for distance in range(1, 33):
        assert np.abs(colours[distance:] - colours[:-distance]).sum(axis=1).min() > 30, distance

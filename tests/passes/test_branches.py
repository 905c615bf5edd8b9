"""Kernels with several blocks. Random graphs are checked against a walk of them in Python."""

import random

import numpy as np
import pytest
from kernels import executable, kernel

import hal_explore as hx

BUFFERS = """
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%in = SUBSPAN(0) : memref<8xi32>
%out = SUBSPAN(1) : memref<8xi32>
"""
X = np.array([0, 1, 2, 3, 77, 1234, 99991, 5], np.int32)


def for_each(body):
    """A kernel in which `body` makes `%y` of each element `%x`."""
    return f"""{BUFFERS}
%c8 = arith.constant 8 : index
scf.for %i = %c0 to %c8 step %c1 {{
  %x = memref.load %in[%i] : memref<8xi32>
  {body}
  memref.store %y, %out[%i] : memref<8xi32>
}}"""


def dominators(successors):
    found = {block: set(successors) for block in successors} | {0: {0}}
    for _ in successors:
        for block in list(successors)[1:]:
            before = [found[other] for other, targets in successors.items() if block in targets]
            found[block] = set(successors).intersection(*before) | {block}
    return found


def random_graph(seed):
    """Each block mixes its argument with a value of a block that dominates it, and uses up fuel.

    With no fuel left it takes its last edge, which goes forward.
    """
    rng = random.Random(seed)
    count = rng.randint(3, 9)
    successors = {
        block: [
            *(rng.randint(1, count) for _ in range(rng.choice((0, 1, 1, 3)))),
            rng.randint(block + 1, min(block + 2, count)),
        ]
        for block in range(count)
    } | {count: []}
    mixed = {0: None}
    for block, above in list(dominators(successors).items())[1:]:
        may_be_unreachable = above == set(successors)
        mixed[block] = 0 if may_be_unreachable else rng.choice(sorted(above - {block}))
    return successors, mixed


def graph_text(successors, mixed):
    lines = ["%y = scf.execute_region -> i32 {"]
    lines += [f"%k{n} = arith.constant {n} : i32" for n in (0, 1, 2, 3, 4, 31, 65521)]
    lines += ["%a0 = arith.addi %x, %k0 : i32", "%f0 = arith.addi %k31, %k0 : i32"]
    for n, targets in successors.items():
        if n:
            lines.append(f"^b{n}(%a{n}: i32, %f{n}: i32):")
        lines += [
            f"%p{n} = arith.muli %a{n}, %k31 : i32",
            f"%q{n} = arith.addi %p{n}, {f'%v{mixed[n]}' if n else '%k1'} : i32",
            f"%v{n} = arith.remui %q{n}, %k65521 : i32",
            f"%g{n} = arith.subi %f{n}, %k1 : i32",
        ]
        edges = [f"^b{target}(%v{n}, %g{n} : i32, i32)" for target in targets]
        if len(edges) < 2:
            lines.append(f"cf.br {edges[0]}" if edges else f"scf.yield %v{n} : i32")
            continue
        lines += [
            f"%r{n} = arith.remui %v{n}, %k{len(edges)} : i32",
            f"%has{n} = arith.cmpi sgt, %g{n}, %k0 : i32",
            f"%e{n} = arith.select %has{n}, %r{n}, %k4 : i32",
        ]
        if len(edges) == 2:
            lines.append(f"%t{n} = arith.cmpi eq, %e{n}, %k0 : i32")
            lines.append(f"cf.cond_br %t{n}, {edges[0]}, {edges[1]}")
        else:
            cases = ", ".join(f"{case}: {edge}" for case, edge in enumerate(edges[:-1]))
            lines.append(f"cf.switch %e{n} : i32, [default: {edges[-1]}, {cases}]")
    return "\n".join([*lines, "}"])


def walk(successors, mixed, x):
    block, value, fuel, values = 0, int(x), 31, {None: 1}
    while True:
        value = values[block] = (value * 31 + values[mixed[block]]) % 65521
        fuel -= 1
        if not (targets := successors[block]):
            return value
        block = targets[value % len(targets) if fuel > 0 else -1]


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_of_blocks_runs(seed):
    graph = random_graph(seed)
    result = kernel(for_each(graph_text(*graph)))(X)
    assert np.asarray(result).tolist() == [walk(*graph, x) for x in X]


PREFIX_SUMS = f"""{BUFFERS}
%c8 = arith.constant 8 : index
%zero = arith.constant 0 : i32
cf.br ^outer(%c0 : index)
^outer(%i: index):
  %more = arith.cmpi slt, %i, %c8 : index
  cf.cond_br %more, ^inner(%zero, %c0 : i32, index), ^done
^inner(%sum: i32, %j: index):
  %below = arith.cmpi slt, %j, %i : index
  cf.cond_br %below, ^add, ^save
^add:
  %x = memref.load %in[%j] : memref<8xi32>
  %added = arith.addi %sum, %x : i32
  %k = arith.addi %j, %c1 : index
  cf.br ^inner(%added, %k : i32, index)
^save:
  memref.store %sum, %out[%i] : memref<8xi32>
  %next = arith.addi %c1, %i : index
  cf.br ^outer(%next : index)
^done:"""


def test_counted_loops_run_and_need_no_checks(device):
    result = kernel(PREFIX_SUMS)(X, device=device)
    np.testing.assert_array_equal(result, np.cumsum(X) - X)
    lowered = str(hx.parse(executable(PREFIX_SUMS)).apply("kernel-lift-branches,kernel-guard"))
    assert (lowered.count("scf.for"), lowered.count("kernel.check")) == (2, 0)


def test_a_loop_that_goes_too_far_is_stopped():
    with pytest.raises(hx.Error, match="index 8 is out of bounds"):
        kernel(PREFIX_SUMS.replace("slt, %i, %c8", "sle, %i, %c8"))(X)


def test_a_counter_that_is_used_after_its_loop_has_passed_the_stop():
    body = """%y = scf.execute_region -> i32 {
      %zero = arith.constant 0 : i32
      %seven = arith.constant 7 : i32
      cf.br ^test(%zero : i32)
    ^test(%n: i32):
      %more = arith.cmpi slt, %n, %x : i32
      cf.cond_br %more, ^step, ^done
    ^step:
      %next = arith.addi %n, %seven : i32
      cf.br ^test(%next : i32)
    ^done:
      scf.yield %n : i32
    }"""
    np.testing.assert_array_equal(kernel(for_each(body))(X), -(-X // 7) * 7)


def test_a_switch_and_a_helper_that_returns_early():
    helper = """func.func private @halved(%x: i32) -> i32 {
      %two = arith.constant 2 : i32
      %is_small = arith.cmpi slt, %x, %two : i32
      cf.cond_br %is_small, ^small, ^large
    ^small:
      return %x : i32
    ^large:
      %half = arith.divsi %x, %two : i32
      return %half : i32
    }"""
    body = """%y = scf.index_switch %i -> i32
    case 2 {
      %ten = arith.constant 10 : i32
      scf.index_switch %i
      case 3 {
        memref.store %ten, %out[%c0] : memref<8xi32>
      }
      default {
      }
      scf.yield %ten : i32
    }
    case 4 {
      scf.yield %x : i32
    }
    default {
      %half = func.call @halved(%x) : (i32) -> i32
      scf.yield %half : i32
    }"""
    text = str(hx.parse(executable(for_each(body), extra=helper)))
    assert np.asarray(hx.parse(text)["kernel"](X)).tolist() == [0, 1, 10, 1, 77, 617, 49995, 2]


def test_a_loop_with_no_exit_is_refused():
    body = f"{BUFFERS}cf.br ^again\n^again:\ncf.br ^again\n^never:"
    with pytest.raises(hx.Error, match=r"cannot run 'cf\.br' in a loop that has no exit"):
        kernel(body).dispatch({(0, 0): X, (0, 1): X.copy()})


def test_a_switch_in_a_host_function():
    function = hx.parse("""func.func @main(%which: index) -> index {
      %r = scf.index_switch %which -> index
      case -1 {
        %c5 = arith.constant 5 : index
        scf.yield %c5 : index
      }
      default {
        scf.yield %which : index
      }
      return %r : index
    }""")["main"]
    assert [function(-1), function(3)] == [5, 3]

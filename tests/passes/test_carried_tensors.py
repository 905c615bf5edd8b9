"""Loops, branches and `scf.forall` on tensors: values keep their meaning, and work stays in place."""

import itertools
import random

import numpy as np
import pytest
import real_iree
from kernels import executable, generic, kernel, tensor_body, whole

import hal_explore as hx

LENGTH = 8
T = f"tensor<{LENGTH}xi32>"
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(LENGTH + 1))
ON_WORKGROUPS = "{mapping = [#iree_codegen.workgroup_mapping<x>]}"


def inserted(source, destination, place):
    result = destination.copy()
    result[place] = source
    return result


class Generator:
    """Writes random IR, and beside it a Python program in which no array is ever changed.

    Each method takes the tensors and the indices in scope, and returns the names that it defines.
    Recent tensors are picked most often, so that many uses are last uses, and can work in place.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = (f"v{number}" for number in itertools.count())
        self.ir, self.python, self.depth = [], [], 0

    def emit(self, ir, python):
        self.ir.append(ir)
        self.python.append("    " * self.depth + python)

    def pick(self, values):
        return values[-min(1 + int(self.random.expovariate(0.6)), len(values))]

    def several(self, tensors, count):
        return [self.pick(tensors) for _ in range(count)]

    def fresh(self, count):
        return [next(self.names) for _ in range(count)]

    def block(self, tensors, indices, length):
        tensors = list(tensors)
        kinds = [self.combine, self.move_slice, self.move_slice, self.move_element]
        if self.depth < 2:
            kinds += [self.for_loop, self.while_loop, self.branch, self.forall]
        for _ in range(length):
            tensors += self.random.choice(kinds)(tensors, indices)
        return tensors

    def combine(self, tensors, indices):
        (result,), (x, y) = self.fresh(1), self.several(tensors, 2)
        operands = [(f"%{name}", f"{LENGTH}xi32") for name in (x, y)]
        body = (
            "%s = arith.subi %x0, %x1 : i32\n%t = arith.addi %s, %x0 : i32\nlinalg.yield %t : i32"
        )
        text = generic(operands, [f"{LENGTH - 1} - i", "i"], "i", body, name=f"%{result}")
        self.emit(text, f"{result} = 2 * {x}[::-1] - {y}")
        return [result]

    def move_slice(self, tensors, indices):
        """Other ops may come between taking the slice and using it."""
        part, result = self.fresh(2)
        source, start, end = self.pick(tensors), *self.random.choices(indices, k=2)
        self.emit(
            f"%{part} = tensor.extract_slice %{source}[%{start}] [3] [1] : {T} to tensor<3xi32>",
            f"{part} = {source}[{start} : {start} + 3]",
        )
        between = self.block(tensors, indices, self.random.choice([0, 0, 0, 1]))
        target = self.pick(between)
        self.emit(
            f"%{result} = tensor.insert_slice %{part} into %{target}[%{end}] [3] [2] : tensor<3xi32> into {T}",
            f"{result} = inserted({part}, {target}, slice({end}, {end} + 5, 2))",
        )
        return [*between[len(tensors) :], result]

    def move_element(self, tensors, indices):
        (element, result), (source, target) = self.fresh(2), self.several(tensors, 2)
        start, end = self.random.choice(indices), self.random.randrange(LENGTH)
        self.emit(
            f"%{element} = tensor.extract %{source}[%{start}] : {T}\n"
            f"%{result} = tensor.insert %{element} into %{target}[%c{end}] : {T}",
            f"{result} = inserted({source}[{start}], {target}, {end})",
        )
        return [result]

    def region(self, tensors, indices, receivers, ending="scf.yield", first=()):
        """A nested block that passes tensors to `receivers`, in any order. `first` is an index for them."""
        self.depth += 1
        tensors = self.block(tensors, indices, self.random.randrange(3))
        values = self.several(tensors, len(receivers))
        types = ", ".join([*("index" for _ in first), *(T for _ in values)])
        self.emit(f"{ending} {listed([*first, *values])} : {types}\n}}", assign(receivers, values))
        self.depth -= 1

    def for_loop(self, tensors, indices):
        count = self.random.randint(1, 3)
        (counter, *carried), results = self.fresh(count + 1), self.fresh(count)
        starts, stop = self.several(tensors, count), self.random.choice([*indices, "c3"])
        self.emit("", assign(carried, starts))
        self.emit(
            f"{listed(results)} = scf.for %{counter} = %c0 to %{stop} step %c1 "
            f"iter_args({bindings(carried, starts)}) -> ({types_of(results)}) {{",
            f"for {counter} in range({stop}):",
        )
        self.region([*tensors, *carried], [*indices, counter], carried)
        self.emit("", assign(results, carried))
        return results

    def while_loop(self, tensors, indices):
        before, count = self.fresh(self.random.randint(1, 2)), self.random.randint(1, 2)
        after, results, starts = (
            self.fresh(count),
            self.fresh(count),
            self.several(tensors, len(before)),
        )
        counter, going, same, following, total = self.fresh(5)
        stop = self.random.choice(indices)
        self.emit("", assign(before, starts))
        self.emit(
            f"{listed([total, *results])} = scf.while ({bindings([counter, *before], ['c0', *starts])}) "
            f": (index, {types_of(before)}) -> (index, {types_of(after)}) {{\n"
            f"%{going} = arith.cmpi ult, %{counter}, %{stop} : index",
            f"for {counter} in range({stop} + 1):",
        )
        self.region([*tensors, *before], indices, after, f"scf.condition(%{going})", [counter])
        self.emit(
            f"do {{\n^bb0(%{same}: index, {', '.join(f'%{name}: {T}' for name in after)}):\n"
            f"%{following} = arith.addi %{same}, %c1 : index",
            f"    if {counter} == {stop}: break",
        )
        self.region([*tensors, *after], indices, before, first=[following])
        self.emit("", assign(results, after))
        return results

    def branch(self, tensors, indices):
        condition, *results = self.fresh(self.random.randint(2, 3))
        index = self.pick(indices)
        self.emit(
            f"%{condition} = arith.cmpi ult, %{index}, %c2 : index\n"
            f"{listed(results)} = scf.if %{condition} -> ({types_of(results)}) {{",
            f"if {index} < 2:",
        )
        self.region(tensors, indices, results)
        self.emit("else {", "else:")
        self.region(tensors, indices, results)
        return results

    def forall(self, tensors, indices):
        """Each iteration reads only its own part of the shared output, as MLIR requires."""
        counter, shared, own, other, part, result = self.fresh(6)
        start, pair = self.pick(tensors), "tensor<2xi32>"
        self.emit("", f"{result} = {start}")
        self.emit(
            f"%{result} = scf.forall (%{counter}) = (0) to (4) step (3) shared_outs(%{shared} = %{start}) -> ({T}) {{",
            f"for {counter} in (0, 3):",
        )
        self.depth += 1
        source = self.pick(self.block(tensors, [*indices, counter], self.random.randrange(2)))
        self.emit(
            f"""%{own} = tensor.extract_slice %{shared}[%{counter}] [2] [1] : {T} to {pair}
            %{other} = tensor.extract_slice %{source}[2] [2] [1] : {T} to {pair}
            %{part} = arith.subi %{own}, %{other} : {pair}
            scf.forall.in_parallel {{
              tensor.parallel_insert_slice %{part} into %{shared}[%{counter}] [2] [1] : {pair} into {T}
            }}\n}}""",
            f"{result} = inserted({start}[{counter}:][:2] - {source}[2:4], {result}, slice({counter}, {counter} + 2))",
        )
        self.depth -= 1
        return [result]


def listed(names):
    return ", ".join(f"%{name}" for name in names)


def types_of(names):
    return ", ".join(T for _ in names)


def bindings(names, values):
    return ", ".join(f"%{name} = %{value}" for name, value in zip(names, values, strict=True))


def assign(names, values):
    return f"{', '.join(names)} = {', '.join(values)}"


def check_generated(seed, device, *, inspects=False):
    """The kernel loads two subspans, and stores to both."""
    generator = Generator(seed)
    tensors = generator.block(["a", "b"], ["c1", "n"], generator.random.randint(1, 5))
    stored = [tensors[-1], generator.pick(tensors)]
    generator.random.shuffle(stored)
    bound, everything = f"!DISPATCH.tensor<readwrite:{T}>", whole(f"{LENGTH}xi32")
    lines = [CONSTANTS, "%n = CONSTANT(0) : index"]
    for number, name in enumerate("ab"):
        lines.append(f"%s{number} = SUBSPAN({number}) : {bound}")
        lines.append(f"%{name} = DISPATCH.tensor.load %s{number}, {everything} : {bound} -> {T}")
    lines += generator.ir
    for number, name in enumerate(stored):
        lines.append(f"DISPATCH.tensor.store %{name}, %s{number}, {everything} : {T} -> {bound}")
    text = "\n".join(lines)
    export = kernel(text)
    a, b = np.random.default_rng(seed).integers(-1000, 1000, (2, LENGTH), np.int32)
    for n in (0, 3):
        values = {"a": a, "b": b, "n": n, "c1": 1, "c3": 3, "inserted": inserted}
        exec("\n".join(generator.python), values)
        results = export(a, b, constants=[n], device=device)
        np.testing.assert_array_equal(results, [values[name] for name in stored], text)
    if inspects:
        assert not export.inspect(a, b, constants=[3]).findings, text


STORES_A_FORALL_TWICE = 366


@pytest.mark.parametrize("seed", [*range(30), STORES_A_FORALL_TWICE])
def test_generated_kernels(seed):
    check_generated(seed, "cpu", inspects=seed % 10 == 0)


@pytest.mark.parametrize("seed", range(30, 36))
def test_generated_kernels_on_vulkan(seed):
    check_generated(seed, "vulkan")


def allocations(export):
    stage = next(stage for stage in export.lower() if stage.name == "kernel-bufferize")
    return [line.rpartition(": ")[2] for line in str(stage).split("\n") if "memref.alloc" in line]


def test_a_loop_that_changes_a_few_elements_copies_no_tensor(rng):
    type = "tensor<100000xi32>"
    export = kernel(
        tensor_body(
            ["100000xi32"],
            ["100000xi32"],
            f"""{CONSTANTS}
        %n = arith.constant 100000 : index
        %r0 = scf.for %i = %c1 to %n step %c1 iter_args(%sums = %a) -> {type} {{
          %j = arith.subi %i, %c1 : index
          %before = tensor.extract %sums[%j] : {type}
          %own = tensor.extract %sums[%i] : {type}
          %grows = arith.cmpi sgt, %before, %own : i32
          %next = scf.if %grows -> {type} {{
            %changed = tensor.insert %before into %sums[%i] : {type}
            scf.yield %changed : {type}
          }} else {{
            scf.yield %sums : {type}
          }}
          scf.yield %next : {type}
        }}""",
        )
    )
    assert not allocations(export)
    x = rng.integers(0, 10**6, 100000, np.int32)
    np.testing.assert_array_equal(export(x), np.maximum.accumulate(x))


ROWS = "!DISPATCH.tensor<readwrite:tensor<?xf32>>"
DYNAMIC = f"""{CONSTANTS}
%n = CONSTANT(0) : index
%rows = SUBSPAN(0) : {ROWS}{{%n}}
%x = DISPATCH.tensor.load %rows, offsets = [0], sizes = [%n], strides = [1] : {ROWS}{{%n}} -> tensor<?xf32>
BODY
DISPATCH.tensor.store %y, %rows, offsets = [0], sizes = [%n], strides = [1] : tensor<?xf32> -> {ROWS}{{%n}}"""
SQUARES_IN_TILES = DYNAMIC.replace(
    "BODY",
    f"""%y = scf.forall (%i) = (0) to (%n) step (4) shared_outs(%out = %x) -> (tensor<?xf32>) {{
  %size = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%n]
  %tile = tensor.extract_slice %out[%i] [%size] [1] : tensor<?xf32> to tensor<?xf32>
  %square = arith.mulf %tile, %tile : tensor<?xf32>
  scf.forall.in_parallel {{
    tensor.parallel_insert_slice %square into %out[%i] [%size] [1] : tensor<?xf32> into tensor<?xf32>
  }}
}} {ON_WORKGROUPS}""",
)


def test_a_forall_with_a_dynamic_shape(device):
    x = np.arange(13, dtype=np.float32)
    np.testing.assert_array_equal(kernel(SQUARES_IN_TILES)(x, constants=[13], device=device), x * x)


def test_each_iteration_of_a_forall_has_a_workgroup():
    run = kernel(SQUARES_IN_TILES).inspect(np.ones(13, np.float32), constants=[13])
    assert not run.findings
    np.testing.assert_array_equal(run.writers(0)[::4], np.arange(13) // 4)


def test_an_insertion_past_the_end_is_an_error_and_a_finding(device):
    export = kernel(SQUARES_IN_TILES.replace("into %out[%i]", "into %out[%n]"))
    x = np.ones(4, np.float32)
    with pytest.raises(hx.Error, match="offset 4, size 4 is out of bounds"):
        export(x, constants=[4], device=device)
    assert [finding.kind for finding in export.inspect(x, constants=[4]).findings] == [
        "out-of-bounds"
    ]


def test_iterations_that_insert_at_the_same_place_race():
    export = kernel(SQUARES_IN_TILES.replace("into %out[%i]", "into %out[0]"))
    findings = export.inspect(np.ones(8, np.float32), constants=[8]).findings
    assert any("race" in finding.kind for finding in findings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%square into %out", "%square into %x", "must insert into one of the shared outputs"),
        (
            "in_parallel {",
            "in_parallel {\n%k = arith.addi %i, %i : index",
            "cannot hold arith.addi",
        ),
        ("step (4)", "step (4, 1)", "each counter needs a start, a stop and a step"),
    ],
)
def test_a_malformed_forall_is_refused(old, new, message):
    with pytest.raises(hx.Error, match=message):
        kernel(SQUARES_IN_TILES.replace(old, new))


def test_a_forall_on_memrefs_runs_once_whatever_the_count(device):
    body = f"""%m = SUBSPAN(0) : memref<6xi32>
    scf.forall (%i) in (6) {{
      %old = memref.load %m[%i] : memref<6xi32>
      %new = arith.addi %old, %old : i32
      memref.store %new, %m[%i] : memref<6xi32>
    }} {ON_WORKGROUPS}"""
    count = "%c = arith.constant 3 : index\nhal.return %c, %c, %c : index, index, index"
    x = np.arange(6, dtype=np.int32)
    np.testing.assert_array_equal(kernel(body, count=count)(x, device=device), 2 * x)


def test_a_carried_tensor_must_keep_its_shape():
    body = """%y = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %x) -> tensor<?xf32> {
      %less = tensor.extract_slice %t[0] [%c2] [1] : tensor<?xf32> to tensor<?xf32>
      scf.yield %less : tensor<?xf32>
    }"""
    with pytest.raises(hx.Error, match="must keep its shape, but dimension 0 goes from 5 to 2"):
        kernel(DYNAMIC.replace("BODY", body))(np.ones(5, np.float32), constants=[5])


def test_each_stage_is_valid_when_a_carried_shape_is_constant_after_all():
    body = """%three = tensor.extract_slice %x[0] [3] [1] : tensor<?xf32> to tensor<3xf32>
    %start = tensor.cast %three : tensor<3xf32> to tensor<?xf32>
    %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %start) -> tensor<?xf32> {
      %twice = arith.addf %t, %t : tensor<?xf32>
      scf.yield %twice : tensor<?xf32>
    }"""
    trace = kernel(DYNAMIC.replace("BODY", body)).lower()
    result = trace["kernel-vectorize"].run(np.float32([1, 2, 3]), constants=[3])
    np.testing.assert_array_equal(result, [4, 8, 12])


def test_the_sides_of_a_branch_may_give_different_shapes(device):
    body = """%is_short = arith.cmpi ult, %n, %c4 : index
    %part = scf.if %is_short -> tensor<?xf32> {
      scf.yield %x : tensor<?xf32>
    } else {
      %tail = tensor.extract_slice %x[1] [%c3] [1] : tensor<?xf32> to tensor<?xf32>
      scf.yield %tail : tensor<?xf32>
    }
    %size = tensor.dim %part, %c0 : tensor<?xf32>
    %y = tensor.insert_slice %part into %x[0] [%size] [1] : tensor<?xf32> into tensor<?xf32>"""
    export = kernel(DYNAMIC.replace("BODY", body))
    for given, expected in (([1, 2], [1, 2]), ([1, 2, 3, 4, 5], [2, 3, 4, 4, 5])):
        result = export(np.float32(given), constants=[len(given)], device=device)
        np.testing.assert_array_equal(result, expected)


INDICES = f"""{CONSTANTS}
%n = CONSTANT(0) : index
%out = SUBSPAN(0) : memref<30x4xi32>
scf.forall (%i) in (30) {{
  %position = affine.apply affine_map<(i) -> (i - 3)>(%i)
  %v0, %v1, %v2 = affine.delinearize_index %position into (2, %n, 4) : index, index, index
  %v3 = affine.linearize_index [%v0, %v2, %v1] by (4, %n) : index
  STORES
}}""".replace(
    "STORES",
    "\n".join(
        f"%w{k} = arith.index_cast %v{k} : index to i32\n"
        f"memref.store %w{k}, %out[%i, %c{k}] : memref<30x4xi32>"
        for k in range(4)
    ),
)


def test_linear_indices_round_down_and_ignore_the_outermost_extent(device):
    rest, inner = np.divmod(np.arange(30) - 3, 4)
    outer, middle = np.divmod(rest, 3)
    expected = np.stack([outer, middle, inner, (outer * 4 + inner) * 3 + middle], 1)
    np.testing.assert_array_equal(kernel(INDICES)(constants=[3], device=device), expected)
    with pytest.raises(hx.Error, match="division by zero"):
        kernel(INDICES)(constants=[0], device=device)


@pytest.mark.parametrize("body", [SQUARES_IN_TILES, INDICES])
@pytest.mark.parametrize("flags", [(), ("print_generic_op_form",)])
def test_iree_reads_what_we_print(body, flags):
    text = executable(body)
    printed = str(hx.parse(real_iree.canonical(text, *flags)))
    assert '"scf.forall"' not in printed
    assert real_iree.canonical(printed) == real_iree.canonical(text)

"""Handwritten shaders on the CPU, against a Vulkan driver and NumPy."""

import math

import numpy as np
import pytest
import real_iree

import hal_explore as hx

THREADS = 32
LAYOUT = "#hal.pipeline.layout<constants = 1, bindings = [{0}, {0}]>".format(
    "#hal.pipeline.binding<storage_buffer>"
)
WORD = "!spirv.ptr<i32, StorageBuffer>"
BUFFER = "!spirv.ptr<!spirv.struct<(!spirv.rtarray<i32, stride=4> [0])>, StorageBuffer>"
SHARED = f"!spirv.ptr<!spirv.array<{THREADS} x i32>, Workgroup>"
PUSHED = "!spirv.ptr<!spirv.struct<(!spirv.array<1 x i32, stride=4> [0])>, PushConstant>"
IDS = "!spirv.ptr<vector<3xi32>, Input>"
CAPABILITIES = """Shader, Int8, Int64, Float16, DotProduct, DotProductInput4x8Bit, GroupNonUniform,
    GroupNonUniformArithmetic, GroupNonUniformShuffle, GroupNonUniformClustered"""


def load(name, index, buffer="%in"):
    return f"""%{name}_at = spirv.AccessChain {buffer}[%c0, {index}] : {BUFFER}, i32, i32 -> {WORD}
        %{name} = spirv.Load "StorageBuffer" %{name}_at : i32\n"""


def store(name, index="%id"):
    return f"""%{name}_to = spirv.AccessChain %out[%c0, {index}] : {BUFFER}, i32, i32 -> {WORD}
        spirv.Store "StorageBuffer" %{name}_to, %{name} : i32\n"""


def shader(body, declarations="", interface=""):
    """Each thread has its `%id`, the words `%a`, `%b` and `%c`, and the same as `%x`, `%y` and `%z`."""
    constants = "\n".join(f"%c{n} = spirv.Constant {n} : i32" for n in (0, 1, 2, 3, 4, 31, 32, 64))
    return f"""hal.executable @e {{
  hal.executable.variant @v target(<"vulkan-spirv", "vulkan-spirv-fb">) {{
    hal.executable.export @main ordinal(0) layout({LAYOUT}) <subgroup_size = 8>
    builtin.module {{
      spirv.module Logical GLSL450 requires #spirv.vce<v1.5, [{CAPABILITIES}], [SPV_KHR_integer_dot_product]> {{
        spirv.GlobalVariable @ids built_in("GlobalInvocationId") : {IDS}
        spirv.GlobalVariable @in bind(0, 0) : {BUFFER}
        spirv.GlobalVariable @out bind(0, 1) : {BUFFER}
        {declarations}
        spirv.func @main() "None" {{
          {constants}
          %in = spirv.mlir.addressof @in : {BUFFER}
          %out = spirv.mlir.addressof @out : {BUFFER}
          %ids_at = spirv.mlir.addressof @ids : {IDS}
          %ids = spirv.Load "Input" %ids_at : vector<3xi32>
          %id = spirv.CompositeExtract %ids[0 : i32] : vector<3xi32>
          %second = spirv.IAdd %id, %c32 : i32
          %third = spirv.IAdd %id, %c64 : i32
          {load("a", "%id")} {load("b", "%second")} {load("c", "%third")}
          %x = spirv.Bitcast %a : i32 to f32
          %y = spirv.Bitcast %b : i32 to f32
          %z = spirv.Bitcast %c : i32 to f32
          {body}
          spirv.Return
        }}
        spirv.EntryPoint "GLCompute" @main, @ids, @in, @out{interface}
        spirv.ExecutionMode @main "LocalSize", {THREADS}, 1, 1
      }}
    }}
  }}
}}"""


def run(text, words, rows=1, device="cpu", workgroups=1, constant=0):
    assert real_iree.canonical(text), real_iree.tool("iree-opt", text=text).stderr
    out = np.zeros((rows, THREADS), np.int32)
    bindings = {0: np.ascontiguousarray(words), 1: out}
    options = {"constants": [constant], "workgroups": workgroups, "device": device}
    hx.parse(text)["main"].dispatch(bindings, **options)
    return out


def tabulated(instructions, prologue=""):
    """A shader that writes a row for each instruction, whose result type is the last that it names."""
    body = prologue
    for row, text in enumerate(instructions):
        body += f"\n%r{row} = spirv.{text.removesuffix(' ?')}\n"
        if text.endswith("?"):
            body += f"%w{row} = spirv.Select %r{row}, %c1, %c0 : i1, i32\n"
        elif text.endswith("f32"):
            body += f"%w{row} = spirv.Bitcast %r{row} : f32 to i32\n"
        else:
            body += f"%w{row} = spirv.IAdd %r{row}, %c0 : i32\n"
        body += f"%s{row} = spirv.Constant {row * THREADS} : i32\n"
        body += f"%i{row} = spirv.IAdd %s{row}, %id : i32\n{store(f'w{row}', f'%i{row}')}"
    return shader(body)


def on_both(instructions, prologue, words):
    text = tabulated(instructions, prologue)
    results = (run(text, words, len(instructions), device) for device in ("cpu", "vulkan"))
    return zip(instructions, *results, strict=True)


@pytest.fixture
def integers(rng):
    words = rng.integers(-(2**31), 2**31, (3, THREADS)).astype(np.int32)
    words[:, :8] = [[0, -1, 1, 7, -7, 2**31 - 1, -(2**31), 5], [3, -1, 1, -3, 3, 1, 2, 5], [0] * 8]
    words[2, 8:16] = [2**31 - 1, -(2**31), -1, 2**31 - 9] * 2
    return words


@pytest.fixture
def floats(rng):
    values = rng.uniform(-4, 4, (3, THREADS)).astype(np.float32)
    values[0, :4] = 0.5, 1.5, -2.5, values[1, 3]
    return values


RELATIONS = ("GreaterThan", "GreaterThanEqual", "LessThan", "LessThanEqual")
INTEGER_PROLOGUE = """%low = spirv.BitwiseAnd %b, %c31 : i32
    %byte = spirv.UConvert %low : i32 to i8
    %short = spirv.SConvert %a : i32 to i8
    %high = spirv.IAdd %low, %c64 : i32
    %p = spirv.SLessThan %a, %c0 : i32
    %q = spirv.SLessThan %b, %c0 : i32
    %flags = spirv.CompositeConstruct %p, %q : (i1, i1) -> vector<2xi1>
    %av = spirv.Bitcast %a : i32 to vector<4xi8>
    %bv = spirv.Bitcast %b : i32 to vector<4xi8>
    %mixed = spirv.VectorShuffle [7 : i32, 0 : i32, 2 : i32, 2 : i32] %av, %bv : vector<4xi8>, vector<4xi8> -> vector<4xi8>
    %put = spirv.CompositeInsert %byte, %av[2 : i32] : i8 into vector<4xi8>
    %lane = spirv.BitwiseAnd %b, %c3 : i32
    %placed = spirv.VectorInsertDynamic %byte, %av[%lane] : vector<4xi8>, i32
    %picked = spirv.VectorExtractDynamic %av[%lane] : vector<4xi8>, i32
"""
PAIRS = ("IAddCarry", "ISubBorrow", "SMulExtended", "UMulExtended")
PAIR = "!spirv.struct<(i32, i32)>"


def test_integer_instructions_agree_with_a_driver(integers):
    unary = "SNegate Not BitCount BitReverse GL.SAbs GL.SSign GL.FindILsb GL.FindSMsb GL.FindUMsb"
    binary = "IAdd ISub IMul SDiv UDiv UMod BitwiseAnd BitwiseOr BitwiseXor GL.SMax GL.SMin GL.UMax GL.UMin"
    tests = ["IEqual", "INotEqual", *(sign + name for sign in "SU" for name in RELATIONS)]
    shifts = ("ShiftLeftLogical", "ShiftRightLogical", "ShiftRightArithmetic")
    instructions = [
        *(f"{name} %a : i32" for name in unary.split()),
        *(f"{name} %a, %b : i32" for name in binary.split()),
        *(f"{name} %a, %b : i32 ?" for name in tests),
        *(f"{name} %a, %low : i32, i32" for name in shifts),
        *(f"{name} %a, %byte : i32, i8" for name in shifts),
        *(f"Logical{name} %p, %q : i1 ?" for name in ("And", "Or", "Equal", "NotEqual")),
        *(f"{name} %flags : vector<2xi1> ?" for name in ("Any", "All")),
        *(f"GL.{sign}Clamp %a, %low, %high : i32" for sign in "SU"),
        *(f"{sign}Convert {value} : i8 to i32" for sign in "SU" for value in ("%short", "%picked")),
        *(f"Convert{sign}ToF %a : i32 to f32" for sign in "SU"),
        *(f"Bitcast {value} : vector<4xi8> to i32" for value in ("%mixed", "%put", "%placed")),
        *(f"CompositeExtract %{name}[{n} : i32] : {PAIR}" for name in PAIRS for n in (0, 1)),
        *(f"{signs}Dot %av, %bv : vector<4xi8> -> i32" for signs in ("S", "U", "SU")),
        *(f"{signs}DotAccSat %av, %bv, %c : vector<4xi8> -> i32" for signs in ("S", "U", "SU")),
        "LogicalNot %p : i1 ?",
    ]
    pairs = "".join(f"%{name} = spirv.{name} %a, %b : {PAIR}\n" for name in PAIRS)
    for instruction, ours, theirs in on_both(instructions, INTEGER_PROLOGUE + pairs, integers):
        assert np.array_equal(ours, theirs), instruction


FLOAT_PROLOGUE = """%size = spirv.GL.FAbs %x : f32
    %one = spirv.Constant 1.0 : f32
    %large = spirv.FAdd %size, %one : f32
    %small = spirv.GL.Tanh %x : f32
    %half = spirv.FConvert %x : f32 to f16
    %xy = spirv.CompositeConstruct %x, %y : (f32, f32) -> vector<2xf32>
    %xyz = spirv.CompositeConstruct %xy, %z : (vector<2xf32>, f32) -> vector<3xf32>
    %scaled = spirv.VectorTimesScalar %xyz, %y : (vector<3xf32>, f32) -> vector<3xf32>
    %packed = spirv.GL.PackHalf2x16 %xy : vector<2xf32> -> i32
    %unpacked = spirv.GL.UnpackHalf2x16 %packed : i32 -> vector<2xf32>
"""


def test_float_instructions_agree_with_a_driver(floats):
    unary = (
        """Asinh Atan Ceil Cos Cosh Exp Exp2 FAbs FSign Floor Fract RoundEven Sin Sinh Tanh Trunc"""
    )
    instructions = [
        *(f"GL.{name} %x : f32" for name in unary.split()),
        *(f"GL.{name} %large : f32" for name in ("Acosh", "InverseSqrt", "Log", "Log2", "Sqrt")),
        *(f"GL.{name} %small : f32" for name in ("Acos", "Asin", "Atanh", "Tan")),
        *(f"F{name} %x, %y : f32" for name in ("Add", "Sub", "Mul", "Div")),
        *(f"GL.{name} %x, %y : f32" for name in ("Atan2", "FMax", "FMin", "NMax", "NMin")),
        *(f"GL.{kind}Clamp %y, %one, %large : f32" for kind in "FN"),
        "FNegate %x : f32",
        "GL.Pow %large, %y : f32",
        "GL.Fma %x, %y, %z : f32",
        "FConvert %half : f16 to f32",
        "Dot %xyz, %scaled : vector<3xf32> -> f32",
        "FAdd %z, %last : f32",
    ]
    prologue = FLOAT_PROLOGUE + "%last = spirv.CompositeExtract %unpacked[1 : i32] : vector<2xf32>"
    for instruction, ours, theirs in on_both(instructions, prologue, floats):
        values = ours.view(np.float32), theirs.view(np.float32)
        np.testing.assert_allclose(*values, rtol=1e-3, atol=3e-3, err_msg=instruction)


def test_what_the_specification_says_of_signs_and_nans(integers, floats):
    a, b, c = integers.astype(np.int64)
    packed = "<PackedVectorFormat4x8Bit> : i32 -> i32"
    bytes_of = integers.view(np.int8).reshape(3, THREADS, 4).astype(np.int64)
    dot = (bytes_of[0] * bytes_of[1]).sum(1)
    wanted = {
        "SMod %a, %b : i32": np.mod(a, b),
        "SRem %a, %b : i32": np.fmod(a, b),
        "CL.clz %a : i32": [32 - int(word % 2**32).bit_length() for word in a],
        f"SDotAccSat %a, %b, %c, {packed}": np.clip(dot + c, -(2**31), 2**31 - 1),
    }
    assert np.array_equal(run(tabulated(wanted), integers, len(wanted)), [*wanted.values()])

    floats[0, 4:7], floats[1, 6:8] = (math.nan, math.inf, math.nan), math.nan
    x, y, _ = floats
    comparisons = (np.greater, np.greater_equal, np.less, np.less_equal, np.equal, np.not_equal)
    is_unordered = np.isnan(x) | np.isnan(y)
    wanted = {"IsNan %x : f32 ?": np.isnan(x), "IsInf %x : f32 ?": np.isinf(x)}
    for name, compare in zip((*RELATIONS, "Equal", "NotEqual"), comparisons, strict=True):
        wanted[f"FOrd{name} %x, %y : f32 ?"] = compare(x, y) & ~is_unordered
        wanted[f"FUnord{name} %x, %y : f32 ?"] = compare(x, y) | is_unordered
    assert np.array_equal(run(tabulated(wanted), floats, len(wanted)), [*wanted.values()])

    with np.errstate(invalid="ignore"):
        wanted = {
            "FMod %x, %y : f32": np.mod(x, y),
            "FRem %x, %y : f32": np.fmod(x, y),
            "GL.NMax %x, %y : f32": np.fmax(x, y),
            "CL.fmin %x, %y : f32": np.fmin(x, y),
            "CL.rint %x : f32": np.rint(x),
            "CL.round %x : f32": np.trunc(x + np.copysign(0.5, x)),
            "CL.cbrt %x : f32": np.cbrt(x),
        }
    ours = run(tabulated(wanted), floats, len(wanted)).view(np.float32)
    np.testing.assert_allclose(ours, [*wanted.values()], rtol=1e-6)


def test_subgroup_instructions_agree_with_a_driver(integers):
    if hx.device("vulkan").profile.limits["subgroup_size"] != 8:
        pytest.skip("the shader is for lavapipe's subgroups of 8")
    sums = ("IAdd", "IMul", "SMax", "SMin", "UMax", "UMin", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
    instructions = [
        *(f"GroupNonUniform{name} <Subgroup> <Reduce> %a : i32 -> i32" for name in sums),
        "GroupNonUniformIAdd <Subgroup> <ClusteredReduce> %a cluster_size(%c4) : i32, i32 -> i32",
        "GroupNonUniformShuffleXor <Subgroup> %a, %c3 : i32, i32",
        "GroupNonUniformShuffle <Subgroup> %a, %lane : i32, i32",
    ]
    for instruction, ours, theirs in on_both(instructions, INTEGER_PROLOGUE, integers):
        assert np.array_equal(ours, theirs), instruction


COLLATZ = f"""
    %steps = spirv.Variable init(%c0) : !spirv.ptr<i32, Function>
    %pushed = spirv.mlir.addressof @pushed : {PUSHED}
    %limit_at = spirv.AccessChain %pushed[%c0, %c0] : {PUSHED}, i32, i32 -> !spirv.ptr<i32, PushConstant>
    %limit = spirv.Load "PushConstant" %limit_at : i32
    %last = spirv.mlir.loop -> i32 {{
      spirv.Branch ^header(%a : i32)
    ^header(%n: i32):
      %goes_on = spirv.SGreaterThan %n, %c1 : i32
      spirv.BranchConditional %goes_on, ^body, ^merge
    ^body:
      %is_far = spirv.SGreaterThan %n, %limit : i32
      spirv.mlir.selection {{
        spirv.BranchConditional %is_far, ^leave, ^stay
      ^leave:
        spirv.Return
      ^stay:
        spirv.mlir.merge
      }}
      %bit = spirv.BitwiseAnd %n, %c1 : i32
      %is_odd = spirv.IEqual %bit, %c1 : i32
      %next = spirv.mlir.selection -> i32 {{
        spirv.BranchConditional %is_odd, ^odd, ^even
      ^odd:
        %tripled = spirv.IMul %n, %c3 : i32
        %up = spirv.IAdd %tripled, %c1 : i32
        spirv.Branch ^join(%up : i32)
      ^even:
        %down = spirv.SDiv %n, %c2 : i32
        spirv.Branch ^join(%down : i32)
      ^join(%joined: i32):
        spirv.mlir.merge %joined : i32
      }}
      %is_four = spirv.IEqual %next, %c4 : i32
      spirv.BranchConditional %is_four, ^merge, ^onward
    ^onward:
      %so_far = spirv.Load "Function" %steps : i32
      %more = spirv.IAdd %so_far, %c1 : i32
      spirv.Store "Function" %steps, %more : i32
      spirv.Branch ^header(%next : i32)
    ^merge:
      spirv.mlir.merge %n : i32
    }}
    %count = spirv.Load "Function" %steps : i32
    {store("count")} {store("last", "%second")}
"""


def test_a_loop_with_a_break_a_return_and_a_variable():
    def collatz(n):
        steps = 0
        while n > 1:
            if n > 100:
                return 0, 0
            if (following := 3 * n + 1 if n % 2 else n // 2) == 4:
                break
            n, steps = following, steps + 1
        return steps, n

    text = shader(COLLATZ, f"spirv.GlobalVariable @pushed : {PUSHED}", ", @pushed")
    ours = run(text, np.arange(96, dtype=np.int32), 2, constant=100)
    assert ours.T.tolist() == [[*collatz(n)] for n in range(THREADS)]


def test_a_counter_that_wraps_is_not_taken_for_one_that_stops():
    body = f"""%trips = spirv.Variable init(%c0) : !spirv.ptr<i32, Function>
    %step = spirv.Constant {0x30000000} : i32
    %stop = spirv.Constant {0x70000000} : i32
    spirv.mlir.loop {{
      spirv.Branch ^header(%c0 : i32)
    ^header(%i: i32):
      %goes_on = spirv.SLessThan %i, %stop : i32
      spirv.BranchConditional %goes_on, ^body, ^merge
    ^body:
      %so_far = spirv.Load "Function" %trips : i32
      %more = spirv.IAdd %so_far, %c1 : i32
      spirv.Store "Function" %trips, %more : i32
      %next = spirv.IAdd %i, %step : i32
      spirv.Branch ^header(%next : i32)
    ^merge:
      spirv.mlir.merge
    }}
    %count = spirv.Load "Function" %trips : i32
    {store("count")}"""
    counters = np.arange(16, dtype=np.int32) * np.int32(0x30000000)
    assert (run(shader(body), np.zeros(96, np.int32)) == np.argmax(counters >= 0x70000000)).all()


def test_arrays_and_structs_have_their_declared_strides_and_offsets():
    entry = "!spirv.struct<(i32 [0], vector<2xi32> [8])>"
    table = f"!spirv.ptr<!spirv.struct<(i32 [0], !spirv.rtarray<{entry}, stride=24> [16])>, StorageBuffer>"
    local = "!spirv.ptr<!spirv.array<4 x i32>, Function>"
    body = f"""%table = spirv.mlir.addressof @table : {table}
    %at = spirv.AccessChain %table[%c1, %id, %c1, %c1] : {table}, i32, i32, i32, i32 -> {WORD}
    %word = spirv.Load "StorageBuffer" %at : i32
    %primes = spirv.Constant dense<[2, 3, 5, 7]> : tensor<4xi32> : !spirv.array<4 x i32>
    %local = spirv.Variable init(%primes) : {local}
    %which = spirv.UMod %id, %c4 : i32
    %prime_at = spirv.AccessChain %local[%which] : {local}, i32 -> !spirv.ptr<i32, Function>
    %prime = spirv.Load "Function" %prime_at : i32
    {store("word")} {store("prime", "%second")}"""
    text = shader(body, f"spirv.GlobalVariable @table bind(0, 0) : {table}", ", @table")
    words = np.arange(4 + 6 * THREADS, dtype=np.int32)
    assert np.array_equal(run(text, words, 2), [words[7::6], [2, 3, 5, 7] * 8])


def test_a_table_in_set_3_has_the_address_of_each_binding(integers):
    address = "!spirv.ptr<i32, PhysicalStorageBuffer>"
    table = f"!spirv.ptr<!spirv.struct<({address} [0], {address} [8])>, StorageBuffer>"
    body = f"""%table = spirv.mlir.addressof @table : {table}
    %entry = spirv.AccessChain %table[%c1] : {table}, i32 -> !spirv.ptr<{address}, StorageBuffer>
    %start = spirv.Load "StorageBuffer" %entry : {address}
    %number = spirv.ConvertPtrToU %start : {address} to i64
    %bytes = spirv.IMul %id, %c4 : i32
    %wide = spirv.UConvert %bytes : i32 to i64
    %moved = spirv.IAdd %number, %wide : i64
    %own = spirv.ConvertUToPtr %moved : i64 to {address}
    spirv.Store "PhysicalStorageBuffer" %own, %b ["Aligned", 4] : i32"""
    text = shader(body, f"spirv.GlobalVariable @table bind(3, 0) : {table}", ", @table")
    text = text.replace("module Logical", "module PhysicalStorageBuffer64")
    assert np.array_equal(run(text, integers)[0], integers[1])


BARRIER = "spirv.ControlBarrier <Workgroup>, <Workgroup>, <AcquireRelease|WorkgroupMemory>"
REVERSAL = shader(
    f"""%shared = spirv.mlir.addressof @shared : {SHARED}
    %own = spirv.AccessChain %shared[%id] : {SHARED}, i32 -> !spirv.ptr<i32, Workgroup>
    spirv.Store "Workgroup" %own, %a : i32
    {BARRIER}
    %opposite = spirv.ISub %c31, %id : i32
    %other = spirv.AccessChain %shared[%opposite] : {SHARED}, i32 -> !spirv.ptr<i32, Workgroup>
    %theirs = spirv.Load "Workgroup" %other : i32
    {store("theirs")}""",
    f"spirv.GlobalVariable @shared : {SHARED}",
    ", @shared",
)


def test_threads_trade_through_workgroup_memory(integers):
    assert np.array_equal(run(REVERSAL, integers)[0], integers[0, ::-1])


def test_atomics_of_every_thread_and_workgroup_count():
    relaxed = f"<Device> <None> %first, %id : {WORD}"
    body = f"""%first = spirv.AccessChain %out[%c0, %c0] : {BUFFER}, i32, i32 -> {WORD}
    %next = spirv.AccessChain %out[%c0, %c1] : {BUFFER}, i32, i32 -> {WORD}
    %0 = spirv.AtomicIAdd {relaxed}
    %1 = spirv.AtomicUMax {relaxed.replace("%first", "%next")}"""
    threads = 2000 * THREADS
    out = run(shader(body), np.zeros(threads + 64, np.int32), workgroups=2000)
    assert out[0, :2].tolist() == [sum(range(threads)), threads - 1]


def line_with(text, part):
    return next(n for n, line in enumerate(text.splitlines(), 1) if part in line)


@pytest.mark.parametrize(
    ("culprit", "message"),
    [
        (load("far", "%a") + store("far"), "index -5 is out of bounds"),
        ("%far = spirv.UDiv %a, %b : i32\n" + store("far"), "division by zero"),
        ("%far = spirv.IAdd %x, %x : f32", "cannot run 'spirv.IAdd' on f32: it takes integers"),
        ("%far = spirv.GL.Ldexp %x : f32, %a : i32 -> f32", "cannot run 'spirv.GL.Ldexp'"),
        ("%far = spirv.GroupNonUniformIAdd <Subgroup> <InclusiveScan> %a : i32 -> i32", "as Incl"),
    ],
)
def test_a_fault_or_a_refusal_names_the_shaders_line(culprit, message):
    text, words = shader(culprit), np.repeat(np.array([-5, 0, 0], np.int32), THREADS)
    with pytest.raises(hx.Error, match=message) as raised:
        hx.parse(text)["main"].dispatch({0: words, 1: words.copy()}, constants=[0], workgroups=1)
    assert raised.value.line == line_with(text, "%far =")


def test_the_pass_gives_a_kernel_that_takes_the_lengths_of_its_bindings(integers):
    raised = hx.parse(str(hx.parse(REVERSAL).apply("spirv-to-kernel")))
    out = np.zeros(THREADS, np.int32)
    lengths = [integers.nbytes, out.nbytes]
    raised["main"].dispatch({0: integers, 1: out}, constants=[0, *lengths], workgroups=1)
    assert np.array_equal(out, integers[0, ::-1])

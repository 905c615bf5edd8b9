"""Makes the course's compressed examples with real IREE: `python tools/make_examples.py [NAME...]`."""

import gzip
import string
import subprocess
import sys
from pathlib import Path

from iree.compiler.tools import binaries

ROOT = Path(__file__).parent.parent
LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY = 4, 128, 4, 512, 256

# A tensor's shape is written as its axes' letters. `t` and `s` both run over the tokens.
EXTENTS = {
    "t": "?",
    "s": "?",
    "d": WIDTH,
    "h": HEADS,
    "c": WIDTH // HEADS,
    "f": HIDDEN,
    "v": VOCABULARY,
}


def tensor(axes: str) -> str:
    return f"tensor<{''.join(f'{EXTENTS[axis]}x' for axis in axes)}f32>"


class Decoder:
    """A language model in linalg: causal attention and a ReLU network, each after an RMS norm."""

    def __init__(self) -> None:
        self.globals: list[str] = []
        self.ops: list[str] = []

    def emit(self, op: str) -> str:
        name = f"%{len(self.ops)}"
        self.ops.append(f"{name} = {op}")
        return name

    def weight(self, key: str, axes: str) -> str:
        parameter = f'#flow.parameter.named<"model"::"{key}">'
        self.globals.append(f"util.global private @{key} = {parameter} : {tensor(axes)}")
        return self.emit(f"util.global.load @{key} : {tensor(axes)}")

    def empty(self, axes: str) -> str:
        counts = ", ".join("%count" for axis in axes if EXTENTS[axis] == "?")
        return self.emit(f"tensor.empty({counts}) : {tensor(axes)}")

    def generic(self, einsum: str, inputs: list[str], body: str) -> str:
        """`body` makes `%y` from the elements `%a`, `%b`, ... and, in a reduction, `%sum`."""
        sources, result = einsum.split("->")
        operands = sources.split(",")
        summed = sorted(set("".join(operands)) - set(result))
        loops = ", ".join([*result, *summed])
        maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(x)})>" for x in (*operands, result))
        kinds = ", ".join('"reduction"' if x in summed else '"parallel"' for x in loops.split(", "))
        elements = "".join(f"%{x}: f32, " for x in string.ascii_lowercase[: len(inputs)])
        start, type = self.empty(result), tensor(result)
        if summed:
            start = self.emit(f"linalg.fill ins(%zero : f32) outs({start} : {type}) -> {type}")
        return self.emit(
            f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
            ins({", ".join(inputs)} : {", ".join(map(tensor, operands))}) outs({start} : {type}) {{
            ^bb0({elements}%sum: f32):
              {body}
              linalg.yield %y : f32
            }} -> {type}"""
        )

    def product(self, einsum: str, left: str, right: str) -> str:
        body = "%term = arith.mulf %a, %b : f32\n%y = arith.addf %sum, %term : f32"
        return self.generic(einsum, [left, right], body)

    def add(self, left: str, right: str) -> str:
        return self.generic("td,td->td", [left, right], "%y = arith.addf %a, %b : f32")

    def norm(self, x: str) -> str:
        body = """%mean = arith.divf %b, %width : f32
            %safe = arith.addf %mean, %epsilon : f32
            %factor = math.rsqrt %safe : f32
            %y = arith.mulf %a, %factor : f32"""
        return self.generic("td,t->td", [x, self.product("td,td->t", x, x)], body)

    def attention(self, x: str, layer: int) -> str:
        query, key, value = (
            self.product("td,hdc->htc", x, self.weight(f"{name}{layer}", "hdc"))
            for name in ("query", "key", "value")
        )
        causal = """%row = linalg.index 1 : index
            %column = linalg.index 2 : index
            %is_later = arith.cmpi ugt, %column, %row : index
            %scaled = arith.mulf %a, %scale : f32
            %y = arith.select %is_later, %never, %scaled : f32"""
        scores = self.generic("hts->hts", [self.product("htc,hsc->hts", query, key)], causal)
        type = tensor("hts")
        shares = self.emit(
            f"linalg.softmax dimension(2) ins({scores} : {type}) outs({self.empty('hts')} : {type}) -> {type}"
        )
        mixed = self.product("hts,hsc->htc", shares, value)
        return self.product("htc,hcd->td", mixed, self.weight(f"output{layer}", "hcd"))

    def network(self, x: str, layer: int) -> str:
        wide = self.product("td,df->tf", x, self.weight(f"up{layer}", "df"))
        active = self.generic("tf->tf", [wide], "%y = arith.maximumf %a, %zero : f32")
        return self.product("tf,fd->td", active, self.weight(f"down{layer}", "fd"))

    def text(self) -> str:
        table = self.weight("embedding", "vd")
        x = self.emit(
            f"""linalg.generic {{iterator_types = ["parallel", "parallel"],
              indexing_maps = [affine_map<(t, d) -> (t)>, affine_map<(t, d) -> (t, d)>]}}
            ins(%tokens : tensor<?xi32>) outs({self.empty("td")} : {tensor("td")}) {{
            ^bb0(%token: i32, %unused: f32):
              %row = arith.index_cast %token : i32 to index
              %column = linalg.index 1 : index
              %y = tensor.extract {table}[%row, %column] : {tensor("vd")}
              linalg.yield %y : f32
            }} -> {tensor("td")}"""
        )
        for layer in range(LAYERS):
            x = self.add(x, self.attention(self.norm(x), layer))
            x = self.add(x, self.network(self.norm(x), layer))
        logits = self.product("td,dv->tv", self.norm(x), self.weight("logits", "dv"))
        constants = {
            "zero": 0,
            "epsilon": 1e-6,
            "never": -1e30,
            "width": WIDTH,
            "scale": EXTENTS["c"] ** -0.5,
        }
        return "\n".join(
            [
                *self.globals,
                f"func.func @predict(%tokens: tensor<?xi32>) -> {tensor('tv')} {{",
                "%c0 = arith.constant 0 : index",
                "%count = tensor.dim %tokens, %c0 : tensor<?xi32>",
                *(f"%{name} = arith.constant {x:e} : f32" for name, x in constants.items()),
                *self.ops,
                f"return {logits} : {tensor('tv')}",
                "}",
            ]
        )


PRODUCT = """func.func @main(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>) -> tensor<16x16xf32> {
  %0 = stablehlo.dot %a, %b : (tensor<16x16xf16>, tensor<16x16xf16>) -> tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}"""
LOG = ["--mlir-print-ir-after-all", "--mlir-disable-threading", "--compile-to=executable-targets"]
EXAMPLES = {
    "decoder.mlir": (
        Decoder().text(),
        [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
            "--iree-llvmcpu-target-cpu=generic",
            "--compile-to=executable-sources",
        ],
    ),
    "mfma.log": (PRODUCT, ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942", *LOG]),
    "miscompile.log": (
        (ROOT / "tests/data/miscompiles/signed_product.mlir").read_text(),
        ["--iree-hal-target-device=vulkan", *LOG],
    ),
}


def make(name: str) -> None:
    program, flags = EXAMPLES[name]
    command = [binaries.find_tool("iree-compile"), "-", *flags]
    done = subprocess.run(command, input=program.encode(), capture_output=True, check=True)
    if name.endswith(".log"):
        content = done.stderr
    else:
        content = f"// As IREE 3.14 prints it with {' '.join(flags)}\n".encode() + done.stdout
    (ROOT / f"notebooks/examples/{name}.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    for name in sys.argv[1:] or EXAMPLES:
        make(name)

"""A stack of transformer blocks, as IREE compiles it: a model with layers, and 96 commands."""

import re
from functools import cache

import real_iree

BLOCK = "transformer_block_128x256"
ARGUMENTS = real_iree.argument_types(BLOCK)
LAYERS = 6


@cache
def sources():
    block = real_iree.program(BLOCK).replace("public @main", "private @block").rstrip()
    types = [f"tensor<{name}>" for name in ARGUMENTS]
    weights = ", ".join(f"%w{number}" for number in range(1, len(types)))
    declared = ", ".join(f"%w{number}: {types[number]}" for number in range(1, len(types)))
    calls = "\n".join(
        f"%x{n + 1} = call @block(%x{n}, {weights}) : ({', '.join(types)}) -> {types[0]}"
        for n in range(LAYERS)
    )
    main = f"func.func @main(%x0: {types[0]}, {declared}) -> {types[0]} {{\n{calls}\nreturn %x{LAYERS} : {types[0]}\n}}"
    return real_iree.sources(f"{block.removesuffix('}')}{main}\n}}")


def with_hazard(after):
    """The first two neighbouring dispatches past that command may run at once. Gives the second's number too."""
    text = sources()
    dispatch = r"      stream\.cmd\.dispatch [^\n]*\n(?:        [^\n]*\n)+      }[^\n]*\n"
    starts = [match.start() for match in re.finditer(r"stream\.cmd\.(dispatch|fill|copy) ", text)]
    pair = re.compile(f"^{dispatch}{dispatch}", re.MULTILINE).search(text, starts[after] - 6)
    changed = f"      stream.cmd.concurrent {{\n{pair[0]}      }}\n"
    return text[: pair.start()] + changed + text[pair.end() :], starts.index(pair.start() + 6) + 1

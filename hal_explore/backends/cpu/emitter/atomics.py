"""`kernel.compare_exchange` in LLVM IR."""

from hal_explore.backends.cpu.emitter.text import I64, Type, Value, Writer


def is_aligned(w: Writer, address: Value, type: Type) -> Value:
    number = w.instruction(I64, f"ptrtoint {address} to i64")
    return w.compare("icmp eq", w.binary("and", number, type.bits // 8 - 1), 0)


def compare_exchange(w: Writer, address: Value, expected: Value, new: Value) -> list[Value]:
    """Gives what the element was, and whether it had the bits of `expected`."""
    word = Type(f"i{new.type.bits}")
    old, given = (w.cast("bitcast", value, word.element) for value in (expected, new))
    pair = w.instruction(
        Type(f"{{ {word}, i1 }}"), f"cmpxchg {address}, {old}, {given} monotonic monotonic"
    )
    found = w.instruction(word, f"extractvalue {pair}, 0")
    has_stored = w.instruction(Type("i1"), f"extractvalue {pair}, 1")
    return [w.cast("bitcast", found, new.type.element), has_stored]

"""Kernels with threads, around a body that shows only what a test is about."""

from kernels import executable

import hal_explore as hx

SHARED = "#gpu.address_space<workgroup>"


def threaded_text(body, size, *, subgroup_size=8, workgroups=1):
    """`%c0` to `%c64` are index constants, and `SHARED` is workgroup memory's address space."""
    constants = "".join(
        f"%c{n} = arith.constant {n} : index\n" for n in range(65) if f"%c{n}" in body
    )
    count = f"""%n = arith.constant {workgroups} : index
      %one = arith.constant 1 : index
      hal.return %n, %one, %one : index, index, index"""
    text = executable(constants + body.replace("SHARED", SHARED), count=count, size=size)
    return text.replace(": index]>", f": index], subgroup_size = {subgroup_size}>")


def threaded(body, size, **options):
    return hx.parse(threaded_text(body, size, **options))["kernel"]


def per_thread_text(body, count, *, element="i32", **options):
    """Each thread `%t` loads `%x` from the first binding, and stores `%y` to the second."""
    type = f"memref<{count}x{element}>"
    return threaded_text(
        f"""%in = SUBSPAN(0) flags(ReadOnly) : {type}
        %out = SUBSPAN(1) : {type}
        %t = gpu.thread_id x
        %x = memref.load %in[%t] : {type}
        {body}
        memref.store %y, %out[%t] : {type}""",
        (count, 1, 1),
        **options,
    )


def per_thread(body, count, **options):
    return hx.parse(per_thread_text(body, count, **options))["kernel"]


def line_with(text, words):
    (number,) = (n for n, line in enumerate(text.splitlines(), 1) if words in line)
    return number

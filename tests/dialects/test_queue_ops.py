"""The ops on devices, queues and command buffers read and print as IREE's do."""

import pytest
import real_iree

import hal_explore as hx
from hal_explore.dialects.hal import command_buffer, device, queue
from hal_explore.dialects.io_parameters import IoParameters
from hal_explore.dialects.opaque import is_opaque

EVERY_OP = (real_iree.ROOT / "tests/data/every_queue_op.mlir").read_text()
DEFINED = {*device.OPS, *command_buffer.OPS, *queue.OPS, *IoParameters.operations}


@pytest.mark.parametrize("flags", [(), ("print_generic_op_form",)], ids=["custom", "generic"])
def test_every_op_is_defined_and_prints_back(flags):
    expected = real_iree.canonical(EVERY_OP)
    assert expected is not None
    module = hx.parse(real_iree.canonical(EVERY_OP, *flags))
    assert not [op.name for op in module.op.walk() if is_opaque(op)]
    assert {type(op) for op in module.op.walk()} >= DEFINED
    assert real_iree.canonical(str(module)) == expected


def test_the_spelling_of_an_earlier_release_still_opens():
    line = (
        "hal.device.queue.execute<%device : !hal.device> affinity(%any) "
        "wait(%fence) signal(%fence) commands([%commands])"
    )
    module = hx.parse(f"""
        util.func @f(%device: !hal.device, %any: i64, %fence: !hal.fence, %commands: !hal.command_buffer) {{
          {line}
          util.return
        }}""")
    assert line in str(module)

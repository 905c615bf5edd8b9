"""Rules for the `vector` dialect. `vector.load` and `vector.store` are in `memref.py`."""

from xdsl.ir import Operation

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.upstream import vector
from hal_explore.passes.bounds import GUARDS


@GUARDS.register(vector.TransferReadOp, vector.TransferWriteOp)
def _guard_transfer(b: Builder, op: Operation) -> None:
    """No check is needed yet: `kernel-lower-transfers` masks or checks each element."""

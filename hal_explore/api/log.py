"""`read_log`: a trace from one of IREE's logs."""

import os

from hal_explore.api.module import Module
from hal_explore.api.trace import Trace
from hal_explore.diagnosis.logs import LogSource
from hal_explore.errors import Error
from hal_explore.paths import as_path
from hal_explore.progress import working
from hal_explore.reader.log import read_log_at


@working("Reading the log")
def read_log(path: str | os.PathLike[str]) -> Trace:
    """Read what `--mlir-print-ir-after-all`, `-before-all`, `-after-change` or `-after-failure` printed.

    Args:
        path: The log, which may be gzipped or cut off, or the folder of `--mlir-print-ir-tree-dir`.

    Returns:
        A stage for each dump.

    Example:
        >>> hx.read_log("passes.log").history("main_dispatch_1", binding=2)  # doctest: +SKIP
    """
    file = as_path(path)
    if not (dumps := read_log_at(file)):
        hint = (
            "the dumps go to standard error: iree-compile --mlir-print-ir-after-all 2> passes.log"
        )
        raise Error(f"{file} has no line like '// -----// IR Dump After'", hint=hint)
    return Trace(LogSource(file.name, dumps), Module)

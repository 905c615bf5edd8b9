"""Real IREE as a device: its driver, flags and time limit."""

from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.backends.iree.failures import SECONDS_ALLOWED
from hal_explore.views.html import MONO, Picture, div, frame


def iree_device_picture(backend: IreeBackend) -> Picture:
    lines = [
        f"driver: {backend.driver or 'the one that the target needs'}",
        f"flags: {' '.join(backend.flags) or 'those that the module was made with'}",
        f"time limit: {backend.seconds or SECONDS_ALLOWED:g} s",
    ]
    kind = "real IREE, in a process of its own"
    html = frame("device", backend.name, [kind], (div(MONO, line) for line in lines))
    return Picture("\n  ".join((f"Device {backend.name}: {kind}", *lines)), html)

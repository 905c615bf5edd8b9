"""How long a 1 GiB view takes to display, and how much it sends to the browser."""

import numpy as np
from IPython.core.formatters import DisplayFormatter
from timing import milliseconds, print_heading, print_row

import hal_explore as hx

VIEWS = [
    ((2**28,), "f32"),
    ((2**14, 2**14), "f32"),
    ((2**15, 2**16), "i4"),
    ((2**16, 2**17), "i1_packed"),
    ((64, 64, 64, 64, 8, 8), "ui8"),
    ((2,) * 27, "f64"),
]


def display(thing):
    """What Jupyter sends to the browser."""
    return {kind: str(data) for kind, data in formatter.format(thing)[0].items()}


formatter = DisplayFormatter()
buffer = hx.Allocator().wrap(np.random.default_rng(0).bytes(2**30))
print_heading("View", "Static, ms", "Live, ms", "KB")
for shape, type in VIEWS:
    view = hx.BufferView.from_buffer(buffer, shape, type)
    size = sum(len(text.encode()) for text in display(view).values())
    print_row(
        f"`{view.type}`" if len(shape) < 8 else f"rank {len(shape)}, `{type}`",
        milliseconds(lambda view=view: display(view)),
        milliseconds(lambda view=view: display(view.explore())),
        f"{size / 1000:.0f}",
    )

"""See IREE's hardware abstraction layer in Jupyter, and run its IR.

Start with `load` or `parse`, and display what they return.
"""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]

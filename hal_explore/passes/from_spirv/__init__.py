"""Raises a `spirv.module` to a kernel that the CPU can run. `to_kernel.py` is the pass."""

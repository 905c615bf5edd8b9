"""Drives real IREE, which the `[iree]` extra installs."""

from hal_explore.api.iree import sources, trace

__all__ = ["sources", "trace"]

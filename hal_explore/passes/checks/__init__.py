"""Passes that guard a kernel, watch its accesses, or perturb its arithmetic."""

"""The functions that IREE links into kernels, written as `linalg` ops."""

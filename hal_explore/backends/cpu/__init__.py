"""The CPU back end: kernels become LLVM IR, which is compiled and run in this process."""

"""LLVM's JIT, and the threads that run workgroups. Nothing here knows xDSL."""

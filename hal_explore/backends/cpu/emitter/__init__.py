"""Writes a lowered kernel as LLVM IR."""

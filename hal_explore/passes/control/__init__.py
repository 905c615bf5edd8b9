"""Passes that turn other control flow into `scf.for`, `scf.while` and `scf.if`."""

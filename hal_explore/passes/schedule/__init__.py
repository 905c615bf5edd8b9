"""Passes that decide the order of a kernel's work: its sums, tiles and phases."""

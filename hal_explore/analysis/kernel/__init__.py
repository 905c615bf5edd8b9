"""Facts about one kernel: its subspans, constants, workgroups and accesses."""

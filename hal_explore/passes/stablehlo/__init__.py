"""Lowers the StableHLO ops of a host function to `linalg` and `tensor`, as the StableHLO spec defines them.

The result is the reference by which IREE's own import is judged. So a rule refuses whatever it does not
wholly understand, and where the spec leaves a result open, it follows XLA.

| File | Job |
|---|---|
| `source_op.py` | What a rule sees of its op, and the table of rules |
| `elementwise.py` | Ops on each element, which reductions' bodies use too |
| `movement.py` | Constants, and ops that only move elements |
| `reductions.py` | Reductions, products and convolutions |
| `lower.py` | Applies the rules |
"""

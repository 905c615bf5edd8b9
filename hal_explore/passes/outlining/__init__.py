"""Makes a program from before `executable-sources` into one that the interpreter and the back ends run.

These work on copies that users never see. Each op keeps its location, so errors name the user's lines.

| File | Job |
|---|---|
| `interface.py` | A kernel that takes arguments becomes an export with a layout |
| `executables.py` | `flow` and `stream` executables become such exports |
| `kernels.py` | So does a tensor op or a dispatch region of a host function, which leaves a `flow.dispatch` |
| `host.py` | Decides which ops those are, and gives constants and globals their initializers |
"""

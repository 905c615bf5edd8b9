"""Where kernels run. `base.py` has the protocols, and each back end is one folder."""

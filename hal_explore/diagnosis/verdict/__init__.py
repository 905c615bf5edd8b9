"""From "IREE's answer is wrong" to the phase, the dispatch and the pass. `investigation.py` leads."""

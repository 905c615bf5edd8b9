"""Makes a failing program smaller. `search.py` tries the moves of the other files."""

"""The threads of a workgroup."""

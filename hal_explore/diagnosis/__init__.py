"""Finds where results go wrong: between two devices, along a pipeline, or against a trace."""

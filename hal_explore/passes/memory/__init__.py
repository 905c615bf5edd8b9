"""Passes that give tensors memory, and flatten it."""

"""Passes that rewrite scalar ops, calls and indices as simpler ones."""

"""Passes that make vectors, and take them apart."""

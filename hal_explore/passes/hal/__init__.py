"""Passes on the HAL's interface and on host functions."""

"""Passes that turn ops on tensors into `linalg.generic`."""

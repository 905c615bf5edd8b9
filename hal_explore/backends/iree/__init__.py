"""Real IREE, whose tools run in processes of their own."""

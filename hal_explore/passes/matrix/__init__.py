"""Matrix instructions and the GPU vendors' other ops, lowered to the ops that every kernel may use."""

"""Facts about a log of passes: what each dump changes, and histories through them."""

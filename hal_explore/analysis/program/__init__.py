"""Facts about a whole program: its commands, their memory, and which variants fit a device."""

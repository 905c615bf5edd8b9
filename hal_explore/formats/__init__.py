"""The files that users keep: call traces, reproducers, profiles and values."""

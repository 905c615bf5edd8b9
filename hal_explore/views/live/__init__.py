"""The widgets that `.explore()` gives. Their browser side is in `widgets/`."""

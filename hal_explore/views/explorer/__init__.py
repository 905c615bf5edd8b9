"""The data behind the explorer and the report. The browser draws it, with `widgets/explorer/`."""

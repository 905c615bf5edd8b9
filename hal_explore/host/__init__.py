"""Old paths of `hal_explore.interpreter`, until their last importers have moved."""

"""A Kong fed deltas, against one given each config whole."""

"""A study small enough to run in a second, for testing all that the studies share."""

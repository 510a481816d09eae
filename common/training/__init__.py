"""Training a cell under a stock Lightning `Trainer`, or several in a pack, with exact resume."""

"""Training ordinary modules in packs, with exact resume."""

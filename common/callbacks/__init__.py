"""Callbacks that work both for a cell that trains alone and for a member of a pack."""

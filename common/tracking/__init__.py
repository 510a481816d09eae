"""Copies of local records in Weights & Biases. Nothing is ever read back from there."""

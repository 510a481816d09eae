"""Copies of local records in W&B, TensorBoard or CSV files. None is ever read back."""

"""What watches one member of a pack while it trains."""

"""What the studies share: commands, the store, launching, training, statistics, reports."""

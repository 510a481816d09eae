"""Getting cells onto devices: packs, jobs, workers and launchers."""

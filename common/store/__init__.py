"""Plain files under `root`: data, runs and the ledger of opened labels."""

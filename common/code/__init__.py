"""Which code and which files decide a stage's result, and their hashes."""

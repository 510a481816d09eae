"""Side-by-side timings against plain implementations, which the tests also use as references."""

"""The work of `peer-experts teach`, which makes a graph from a user's own facts.

table       reading the facts from a CSV file (no torch)
teaching    training the expert and storing the graph
"""

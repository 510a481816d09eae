"""Storing a graph in four shards, and answering questions with it.

From a question to an answer:
    answering       routes, interprets, rewrites and answers a question
    answer          the result (no torch)
    directory       the directory's names and fields, and matching names to them (no torch)
    interpretation  the interpreter's prompt, and the checks on its output
    grammar         constrained decoding for the guided interpreter
    decoding        batched greedy decoding

The weights and the processes:
    graph           writing and reading a graph's folder
    shard           which owner holds which weights, and running them
    placement       an owner's rank and device, and constants shared with its starter (no torch)
    links           messages between owners, over torch.distributed
    owner           what each owner's process does
"""

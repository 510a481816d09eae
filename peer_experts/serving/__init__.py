"""Storing a graph in four shards, and answering questions with it.

From a question to an answer:
    answering       routes a question, has it interpreted, and answers it
    answer          the result (no torch)
    directory       the directory's names and fields, and matching names to them (no torch)
    interpreter     reads the name and the field, then rewrites or declines the question
    interpretation  the prompt of the published and guided interpreters, and the checks on it
    subject         whom a question is about, for the matching interpreter
    matching        the matching interpreter's choice of a column, from the headings alone
    few_shot        its prompts, which the owners keep between questions
    grammar         constrained decoding
    decoding        batched greedy decoding

The weights and the processes:
    graph           writing and reading a graph's folder
    shard           which owner holds which weights, and running them
    placement       an owner's rank and device, and constants shared with its starter (no torch)
    links           messages between owners, over torch.distributed
    owner           what each owner's process does
"""

"""A two-layer expert that learns facts, behind an unchanged model that interprets questions.

A *graph* is the three models together (interpreter, parent and expert), and an *owner* is one of
the four processes that each serve a shard of it. docs/peer_experts.md describes the study.

recipe, plan                    the settings of the runs, and of their analysis
generate, train, predict        the study's stages that make runs
analyse, report                 the study's stages that read runs
parent, expert, evaluation      the `fit` of each kind of run; stored recipes name these modules
owners                          starts the four owners and sends them questions
cli, asking                     the `peer-experts` command, and the input and output of `ask`

data/       the invented people, the questions and the training documents
llama/      running Llama layers over a prefix tree
fitting/    the LightningModules of the parent and the expert
serving/    storing a graph in shards, and answering questions with it
protocol/   the five stages of a graph's evaluation
results/    scores, intervals and figures
comparison/ every way of reading a question, on identical questions
teach/      training an expert on a user's own table

Imports run one way, in the order that pyproject.toml gives. Training never imports `serving`, so a
change there trains no parent or expert again.
"""

"""The five stages of a graph's evaluation, which `peer_experts.evaluation.fit` chooses among.

preparation     `probe` and `prepare`, which run the whole graph in one process
served          `replay`, `development` and `final`, which ask the four owners
baselines       the classifiers that are asked the same questions
"""

"""The LightningModules that `peer_experts.parent.fit` and `peer_experts.expert.fit` train.

corpus          the tokenised documents, and batches with a fixed number of each kind
parent          the parent, whose parameters are a low-rank update
expert          the expert, whose parameters are copies of the parent's last two layers
frozen_states   the cached output of the frozen layers below the expert
"""

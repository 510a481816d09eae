# @package _global_
condition_of: peer_experts
label: Expert alone, trained on paraphrases too
method: expert
paraphrases: 24

# @package _global_
condition_of: peer_experts
label: Character TF-IDF
method: tfidf

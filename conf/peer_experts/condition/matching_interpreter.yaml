# @package _global_
condition_of: peer_experts
graph:
  probed: [original/matching]
  headings: {city: city of residence}

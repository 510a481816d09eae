# @package _global_
# As copy_head, but trained on made-up verbs, which are too many to learn one by one.
condition_of: scan
model: {copy_head: true, frozen_tokens: true}
lexicon: true
spare_verbs: 512

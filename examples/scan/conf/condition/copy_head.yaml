# @package _global_
# It can copy a verb from the command, and no embedding records where its word has been seen.
condition_of: scan
model: {copy_head: true, frozen_tokens: true}
lexicon: true

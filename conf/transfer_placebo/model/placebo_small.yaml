width: 48
layers: 2
heads: 4
feed_forward: 96
copy_head: false
frozen_tokens: false
deviation: 0.1

width: 48
layers: 2
heads: 4
feed_forward: 96
copy_head: false
deviation: 0.1

defaults: [narrow, _self_]
name: wide
model:
  width: 128
  feed_forward: 256

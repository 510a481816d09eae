defaults: [narrow, _self_]
name: broad
data:
  copy_alphabet: abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789

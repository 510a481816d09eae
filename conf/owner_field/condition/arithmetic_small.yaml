# @package _global_
condition_of: owner_field
data:
  squares:
    train: {first: 10, last: 17}
    hidden: {first: 20, last: 27}
    development: {first: 30, last: 37}

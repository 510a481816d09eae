# @package _global_
condition_of: owner_field
data:
  squares:
    train: {first: 10, last: 73}
    hidden: {first: 100, last: 115}
    development: {first: 120, last: 135}

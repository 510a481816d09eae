# @package _global_
condition_of: owner_field
# Every letter and digit that is no hidden or development owner in either case.
data:
  rule:
    symbols:
      train: [A, B, C, D, E, F, G, H, "Y", Z, a, b, c, d, e, f, g, h, "y", z, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

# @package _global_
condition_of: owner_field
# Owners of two letters, tested on new pairs of the same letters.
data:
  rule:
    symbols:
      train: [AB, AD, BC, BE, CD, CF, DE, DG, EF, EH, FG, FA, GH, GB, HA, HC]
      hidden: [AF, BG, CH, DA, EB, FC, GD, HE]
      development: [AC, BD, CE, DF, EG, FH, GA, HB]

# @package _global_
condition_of: owner_field
# Owners of two letters, tested on letters that no owner had.
data:
  rule:
    symbols:
      train: [AB, AD, BC, BE, CD, CF, DE, DG, EF, EH, FG, FA, GH, GB, HA, HC]
      hidden: [IL, JM, KN, LO, MP, NI, OJ, PK]
      development: [QT, RU, SV, TW, UX, VQ, WR, XS]

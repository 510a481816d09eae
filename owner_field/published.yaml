source: an unattributed report, whose Foundation is private
scores:  # acquisition, hidden and retention
  foundation: ["0/64 (arithmetic)", 0/16, 10/12]
  coverage_64: [64/64, 0/16, 0/12]
  no_decay: [64/64, 0/16, 0/12]
  arithmetic: [1/64, 0/16, 0/12]

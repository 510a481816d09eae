source: an unattributed report, which gives no syntax, model size or batch
contrast: {treatment: source_structure, control: atomic_placebo}
wins: 7
losses: 8
ties: 1
p: 0.6964

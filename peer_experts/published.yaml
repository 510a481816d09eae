source: the preserved-interpreter study, github.com/neuroshard-ai/neuroshard
probe:  # of 32
  original/once: {interpretations: 0, answers: 16}
  original/repeated: {interpretations: 28, answers: 30}
  parent/once: {interpretations: 0, answers: 16}
  parent/repeated: {interpretations: 0, answers: 16}
development: {parent_alone: 0, expert_alone: 719, correct: 982}  # of 1,024
final: {correct: 949}  # of 1,024
stored_parameters: 3556978688

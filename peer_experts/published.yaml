source: the preserved-interpreter study, github.com/neuroshard-ai/neuroshard
parent_updates: 600
replayed: 12 and 7     # skills and conversations in each of the expert's batches
retained: 768 and 256  # and in the retention check
questions: 1024
probed: 32
probe:
  original/once: {interpretations: 0, answers: 16}
  original/repeated: {interpretations: 28, answers: 30}
  parent/once: {interpretations: 0, answers: 16}
  parent/repeated: {interpretations: 0, answers: 16}
development: {parent_alone: 0, expert_alone: 719, correct: 982}
final: {correct: 949}
stored_parameters: 3556978688

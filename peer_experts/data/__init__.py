"""The study's data, as pandas tables. Nothing here imports torch.

people              the invented directory
lessons             the questions and narratives that the expert is trained on
skills              the four tasks that the parent is tuned on
conversations       the conversations that both models replay
conversation_file   reading those conversations from a user's file
wordings            the wordings of evaluation questions, exposed and sealed
questions           the probe, development and final splits
leakage             the check that no final question was seen before
grading             whether an answer or an interpretation is right
"""

"""`peer_experts/methods`: every way of reading a question, compared on identical questions.

A reader's output does not depend on the expert, so each reader and each expert is a cell of its
own, and the analysis joins them. The cost is their sum and not their product.

recipe      which reader or expert a cell is
cells       the work of each
analyse     joining and grading them
report      the table
"""

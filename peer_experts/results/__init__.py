"""What `analyse` and `report` are built from. Nothing here imports torch.

scores      each graph's runs, with every answer graded
intervals   bootstrap intervals over people and wordings
figures     the report's figures
"""

"""Loading a Llama model and running its layers. Both training and serving use this package.

pretrained      finding a model's files and reading its tensors
chat            tokenising conversations with the model's chat template
prefix_tree     a batch as a tree of tokens, in which a shared prefix runs once
document_tree   a prefix tree of documents, with the losses on their answers
layers          any subset of a model's layers, run over a prefix tree
lora            the parent's low-rank update of the query and value projections
"""

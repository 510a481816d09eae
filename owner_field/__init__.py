"""Why does a fine-tuned model memorise a trivial rule without learning it?

A *Foundation* is a small pretrained byte-level decoder. A *fork* is a copy of it, fine-tuned on one
rule: repeat the owner that a record names. docs/owner_field.md has the design and the results.

Settings
    recipe       what decides a Foundation or a fork
    rules        the rule that a fork is taught, and the squares that serve as a control
    plan         the thresholds and comparisons that are fixed before a run
Data
    generate     the stage that assembles the splits
    curriculum   a Foundation's pretraining data
    examples     a fork's training and test examples
    leakage      checks that no test example is trained on
Training
    train        the stage that builds a Foundation's or a fork's fit
    model        the network
    fork         which parameters of a fork train
    answering    the callback that records a fork's answers while it trains
    integrity    the callback that records which parameters changed
Prediction
    predict      the stage that stores every answer
    inspection   linear probes and activation patching
Results
    analyse      the stage that turns answers into metrics and verdicts
    scores       one fork's accuracies
    shortcuts    programs that answer without reading a field's name
    verdicts     the decision rules
    report       the stage that lays out the tables, beside the numbers in published.yaml
    figures      the plots
"""

"""The Oracle Primitive Model study: do shared operation modules recombine across domains?

A *pair* is one domain with one operation, such as SET/REVERSE. Some pairs are withheld from
training, and the study asks which networks solve them all the same.

    generate, train, predict, analyse, report    the five stages, in the order in which they run
    recipe      the settings of a run
    plan        the settings of the analysis
    inputs      stored examples as tensors, and a model's logits for them
    oracle      the operations as inference rules, which check the generator's labels
    unaided     answering from the text alone, by a search that the network judges
    pilot       the analysis of the experiment `opm/pilot`, in place of `analyse`
    coverage    the analysis of the experiment `opm/coverage`, in place of `analyse`
    task/       what the task is and how its data is made, and how to add an operation
    probes/     measurements that need the trained network: interventions, probes and costs
    results/    from predictions to scores, verdicts, tables and figures

The networks are in `common.models`. Each file in `conf/opm/condition/` names one.
"""

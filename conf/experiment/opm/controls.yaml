# @package _global_
defaults:
  - /experiment/opm/quick
  - _self_

description: Four further controls and a model with no notation, each tuned alike.

# Each condition runs both rates on all seeds, and its validation scores choose one.
# Inputs, pooling and routing are those of the classes that the conditions' files name.
grid:
  - condition:
      [opm_shared, domain_generalist, proc_untied, proc_clone, opm_dense_exec, dense_transformer,
       vanilla_moe, oracle_moe, bindings_only]
    trainer.lr: 1.5e-3,3e-3
    seed: 1101,2202,3303,4404,5505

data:
  seed: 20270105

launch:
  largest_pack: {cpu: 1}  # in a pack, a mixture runs all its experts

study:
  claims:
    [h1, beats/opm_dense_exec, beats/dense_transformer, beats/vanilla_moe, beats/oracle_moe,
     beats/bindings_only]

plan:
  mechanism: null
  tuned: [trainer.lr]
  controls: [opm_dense_exec, dense_transformer, vanilla_moe, oracle_moe, bindings_only]

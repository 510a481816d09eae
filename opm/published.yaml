source: the Oracle Primitive Model study v1.1.4 (github.com/DrincMusic/Oracle-Primitive-Model)
size: width 192, depth 2 and 50,000 steps
pilot: a rate of 6e-4 and no dropout
accuracy:
  opm_shared: {interpolation: 0.999347, recombination: 0.997811, renderer: 0.999354, structural: 0.998979}
  domain_generalist: {interpolation: 0.997264, recombination: 0.571611, renderer: 0.590729, structural: 0.890854}
  proc_untied: {interpolation: 0.997583, recombination: 0.499989, renderer: 0.738417, structural: 0.873667}
  proc_clone: {interpolation: 0.997861, recombination: 0.500000, renderer: 0.749292, structural: 0.873854}
delta:
  treatment: opm_shared
  against:
    domain_generalist: {mean: 0.426200, interval: [0.301938, 0.492272]}
    proc_untied: {mean: 0.497822, interval: [0.493535, 0.501668]}
    proc_clone: {mean: 0.497811}
recombination_by_seed:  # in the order of the published seeds
  opm_shared: [0.9995, 0.9917, 0.9997, 0.9994, 0.9988]
  domain_generalist: [0.503, 0.504, 0.518, 0.820, 0.513]
mechanism:
  outcome: the claim was not supported; criterion 8 failed on one seed, and 1 and 7 were not evaluable
  state_swapping: 0.346

defaults:
  - _self_
  - trainer: adamw
  - model: null
  - logger: none
  - paper: null
  - experiment: null
  - condition: null
  - override hydra/launcher: node
  - override hydra/help: withheld
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

root: outputs        # the store: data, runs, ledger and reports
accept_stale: false  # reuse runs made by other code
unseal: false        # open the plan's labels for a run that departs from the plan
archive: null        # for `report`: an export to read in place of the store

seed: ???            # an axis; the experiment's grid supplies it
data:
  seed: ???          # a value that no plan names gives development data

launch:
  pack_size: auto    # cells that train as one stacked model
  largest_pack: {cpu: 1, cuda: 1}  # the bound for `auto`; a study opts in to packs here
  pack_of_one: false # a cell with no others still trains as a pack does
  compile: auto      # torch.compile the training step: true, false, or where it repays
  compile_from: {cpu: null, cuda: null}  # for `auto`: steps of one shape, for each worker
  threads: 1         # for each worker
  most_threads: 1    # that a worker gets where there are more cores than cells
  fp32_fallback: false  # train a bf16 recipe in fp32 on a device that would only emulate bf16
  memory_gb: 8       # that a job needs, and so asks Slurm for

# Set by the experiment's file and by the condition's.
description: ""
condition_of: null
grid: []
plan: {}
exploratory: false   # a plan that is never meant to be confirmed

hydra:
  mode: MULTIRUN
  output_subdir: null
  sweep: {dir: "${root}/jobs", subdir: .}
  job: {chdir: false, name: withheld}

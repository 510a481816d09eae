title: What small networks carry over to cases withheld from training

experiments:  # each with any overrides
  opm/quick: []
  opm/controls: []
  opm/surface: []
  opm/coverage: []
  opm/strict: []
  opm/unaided: []
  transfer_placebo/paper: []
  transfer_placebo/power: []
  transfer_placebo/transfer: []
  owner_field/paper: []
  owner_field/diagnosis: []
  owner_field/repair: []
  peer_experts/quick: []

claims:
  - published: Shared modules beat a generalist on withheld pairs, by +0.426 [0.302, 0.492].
    experiment: opm/quick
    verdict: h1
    scale: Width 64 and 2,000 steps (published, 192 and 50,000); five seeds.
  - published: The shared modules carry the operations. The original found this not supported.
    experiment: opm/quick
    verdict: mechanism
    scale: The same runs.
  - published: >-
      Nested lessons in one domain teach composition in another. The original found no such effect
      (7 wins, 8 losses, 1 tie).
    experiment: transfer_placebo/paper
    verdict: primary
    scale: 16 worlds, as published.
  - published: The same question, with enough worlds to bound the effect.
    experiment: transfer_placebo/power
    verdict: primary
    scale: 256 worlds.
  - published: A fine-tuned model answers 64/64 taught examples of a rule and 0/16 hidden ones.
    experiment: owner_field/paper
    verdict: memorisation
    scale: 400 steps and three seeds, on a Foundation of our own.
  - published: Its earlier skills collapse, from 10/12 to 0/12.
    experiment: owner_field/paper
    verdict: retention_collapse
    scale: The same runs.
  - published: An expert behind an interpreter answers 949/1,024 new questions, and the parent is unchanged.
    experiment: peer_experts/quick
    verdict: gate
    scale: A 135M parent and expert and 32 people (published, 1.7B and 160).

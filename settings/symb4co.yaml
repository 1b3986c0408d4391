# The configuration of Symb4CO (ICLR 2024):
#
#   dso-branch train --instance cauctions --config settings/symb4co.yaml
#
# docs/method.md lists what still differs from the paper. Full strong branching on every unfixed variable is
# slow: expect hours of collection, and on indset days.

collect:
  candidates: pseudo       # every unfixed integer variable, fractional or not
  train_samples: 1000
  valid_samples: 400
  test_samples: 400
  per_instance: 100        # so 10 training and 4 validation instances, if each has that many nodes
  node_probability: 0.2
  cap: null                # score all candidates
  test_cap: null
  instance_seconds: 3000
  budget_seconds: 604800   # in effect, none

language:
  features: symb4co        # the 91
  prune_features: false
  operators: [add, sub, mul]   # the paper optionally adds div, pow, exp and log
  constants: [0.1, 0.2, 0.5, 2, 5, 10]
  min_length: 4
  max_length: 64
  prior_length: 20
  prior_width: 16

agent:
  kind: lstm
  layers: 2
  units: 128
  batch_size: 1024
  top_k: 48
  epochs: 8
  learning_rate: 5.0e-5
  clip: 0.2
  entropy_weight: 0.05
  entropy_decay: 0.9

reward:                    # hit-or-miss, with every formula scored on every sample
  graded: 0
  length_penalty: 0
  cost_penalty: 0
  rejection: false

genetic:                   # the agent alone
  generations: 0
  replay_size: 0

search:
  iterations: 3000
  seconds: null
  patience: 1000
  validate_every: 10
  validate_top: 16
  fit_constants: false
  simplify: false

practice:
  enabled: false

tune:
  formulas: 10

rule:
  max_depth: 15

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
  operators: [add, sub, mul]   # the paper optionally adds div, pow, exp and log
  constants: [0.1, 0.2, 0.5, 2, 5, 10]
  max_length: 64
  prior_length: 20

agent:
  kind: lstm
  layers: 2
  units: 128
  batch_size: 1024
  top_k: 48
  epochs: 8
  learning_rate: 5.0e-5

reward:                    # hit-or-miss
  graded: 0
  length_penalty: 0
  cost_penalty: 0

genetic:                   # the agent alone
  generations: 0

search:
  iterations: 3000
  seconds: null
  patience: 1000
  fit_constants: false

tune:
  stock_branching: false

practice:
  enabled: false

rule:
  max_depth: 15

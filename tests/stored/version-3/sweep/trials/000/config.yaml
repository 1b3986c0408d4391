version: 3
seed: 0
budget: null
objective: time
jobs: 1
ray: null
device: cpu
trial_solves: 2
scip:
  separating/maxrounds: null
  presolving/maxrestarts: null
  separating/maxroundsroot: 0
collect:
  train_samples: 12
  valid_samples: 6
  test_samples: 6
  budget_seconds: 900
  instance_seconds: 300
  seed: 0
  source: auto
  candidates: fractional
  size: easy
  dimensions: {}
  per_instance: 6
  node_probability: 1.0
  cap: 8
  test_cap: 8
  graphs: false
  thin_after: null
language:
  features: all
  operators:
  - add
  - sub
  - mul
  - sqrt
  constants:
  - 0.1
  - 0.2
  - 0.5
  - 2
  - 5
  - 10
  max_length: 30
  prior_length: 12
agent:
  kind: lstm
  layers: 1
  units: 4
  batch_size: 64
  top_k: 8
  epochs: 4
  learning_rate: 0.002
reward:
  graded: 1.0
  length_penalty: 0.0003
  cost_penalty: 1.0e-05
genetic:
  generations: 0
search:
  iterations: 2
  seconds: 30
  patience: 1000
  start: []
  warm_start: null
  fit_constants: false
practice:
  enabled: null
  seconds: null
rule:
  max_depth: 15
  max_nodes: -1
  lookahead: 0
  lookahead_depth: 0
  first_child: auto
tune:
  enabled: true
  seconds: 600
  size: null
  time_limit: null
  scip: false
  memory: true
  space: {}
  stock_branching: true
evaluate:
  count: 20
  seeds: 1
  time_limit: 3600
  baselines:
  - pscost
  - relpscost-light
  split: test

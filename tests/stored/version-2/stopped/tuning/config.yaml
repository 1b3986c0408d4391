version: 2
seed: 0
budget: 40.0
jobs: 1
ray: null
device: cpu
trial_solves: 1
trial_seconds: 60.0
scip:
  separating/maxrounds: null
  presolving/maxrestarts: null
collect:
  train_samples: 12
  valid_samples: 6
  test_samples: 6
  budget_seconds: 600.0
  instance_seconds: 300.0
  seed: 0
  source: native
  candidates: fractional
  size: easy
  dimensions:
    items: 30
    bids: 100
  per_instance: 6
  node_probability: 1.0
  cap: 8
  test_cap: 8
language:
  features: all
  prune_features: true
  operators:
  - add
  - sub
  - mul
  - sqrt
  constants:
  - 0.1
  - 0.2
  - 0.5
  - 2.0
  - 5.0
  - 10.0
  min_length: 3
  max_length: 30
  prior_length: 12
  prior_width: 16.0
agent:
  kind: lstm
  layers: 1
  units: 4
  batch_size: 64
  top_k: 8
  epochs: 4
  learning_rate: 0.002
  clip: 0.2
  entropy_weight: 0.05
  entropy_decay: 0.9
  mixed_precision: false
reward:
  graded: 1.0
  length_penalty: 0.0003
  cost_penalty: 1.0e-05
  rejection: true
  cache: true
genetic:
  generations: 0
  population: 256
  children: 1024
  restart_after: 40
  replay_size: 32
  replay_weight: 0.05
search:
  iterations: 2
  seconds: 30.0
  patience: 1000
  validate_every: 5
  validate_top: 16
  checkpoint_every: 100
  start: []
  warm_start: null
  fit_constants: false
  simplify: true
practice:
  enabled: true
  seconds: null
  heats: 40
  field: 12
  nodes: null
  iterations: 2
rule:
  max_depth: -1
  max_nodes: -1
  lookahead: 0
  lookahead_depth: 0
  first_child: auto
tune:
  enabled: true
  seconds: 1800.0
  formulas: 2
  size: null
  time_limit: null
  measure: auto
  scip: true
evaluate:
  count: 20
  seeds: 1
  time_limit: 3600.0
  baselines:
  - pscost
  - relpscost-light
  split: test

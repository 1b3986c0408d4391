# A search space:
#
#   dso-branch sweep --instance setcover --space settings/space.yaml --trials 20

agent:
  learning_rate: {low: 2e-4, high: 1e-2, log: true}   # a range
  units: [32, 64, 128]                                # choices
reward:
  graded: {low: 0.3, high: 1}
language:
  operators:
    - [add, sub, mul, sqrt]
    - [add, sub, mul, div, min, max, sqrt]

jobs: 1
trial_solves: 2
scip: {separating/maxroundsroot: 0}
collect: {train_samples: 12, valid_samples: 6, test_samples: 6, per_instance: 6, node_probability: 1.0, cap: 8, test_cap: 8}
agent: {units: 4, batch_size: 64, top_k: 8}
genetic: {generations: 0}
search: {iterations: 2, fit_constants: false}

"""Many searches, chosen and pruned by Optuna."""

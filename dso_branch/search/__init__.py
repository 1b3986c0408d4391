"""The search for formulas: agents, ensembles, PPO, genetic refinement and the loop around them."""

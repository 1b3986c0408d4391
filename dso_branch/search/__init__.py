"""The search for formulas: agents, scorers, PPO, genetic refinement and the loop around them."""

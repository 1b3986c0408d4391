"""Chooses a rule on real solves, within a budget."""

"""Chooses among formulas, constants and deployments on real solves."""

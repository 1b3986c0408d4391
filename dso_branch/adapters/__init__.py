"""Solve with a rule from PuLP, Pyomo, CVXPY or linopy. Each module imports its library only when it is used."""

__all__ = ["cvxpy", "linopy", "pulp", "pyomo"]

"""The ensemble: scores a whole batch of formulas at once, against the strong-branching labels."""

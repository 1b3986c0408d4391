"""How fast a rule is in real solves. It needs no torch."""

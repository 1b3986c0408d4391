"""How good a rule is: its accuracy on samples, and real solves. It needs no torch."""

"""Everything that runs inside SCIP: features, strong branching and the rule. It needs no torch."""

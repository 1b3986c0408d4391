"""What is included in SCIP: the branching rule, the heuristic, the safeguard and the event handlers."""

"""What a run keeps of the solves that use its rule, and what they say about it."""

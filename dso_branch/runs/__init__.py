"""A run folder: its summary, its policy, the recorded solves, and drift. Nothing here loads torch."""

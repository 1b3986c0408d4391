"""The tables that `solve_time_figures` writes and prints."""

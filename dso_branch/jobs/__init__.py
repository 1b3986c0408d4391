"""Whole jobs, from settings to results, with no command line in them."""

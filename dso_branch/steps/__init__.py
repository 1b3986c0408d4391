"""The steps of `train` and `tune`, each in a file of its own. `table.py` has their order."""

"""Reads model files as people save them."""

"""Samples: how they are collected, stored and loaded. Only `dataset` needs torch."""

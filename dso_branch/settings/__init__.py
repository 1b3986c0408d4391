"""Typed settings (`schema`), and how defaults, YAML files and flags combine into them (`loading`)."""

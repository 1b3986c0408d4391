"""The feature definitions. `catalogue` lists them."""

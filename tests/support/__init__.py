"""Plain implementations and small models that tests compare the package with."""

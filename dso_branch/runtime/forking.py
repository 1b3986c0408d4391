"""Child processes that start with this one's memory, and so with its SCIP model as it is."""

import os
import warnings

CAN_FORK = hasattr(os, "fork")


def fork() -> int:
    """The child must take no lock that another thread could hold, and must end by `os._exit`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()

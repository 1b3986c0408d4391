"""`python -m dso_branch.train` is `dso-branch train`."""

import sys

from dso_branch.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])

"""`python -m dso_branch` is `dso-branch`."""

from dso_branch.cli import main

if __name__ == "__main__":
    main()

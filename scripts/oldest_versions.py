"""Prints the oldest release that pyproject.toml allows of each dependency, and of each adapter's library, for pip."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    extras = (project["optional-dependencies"][name] for name in ("pulp", "pyomo", "cvxpy", "linopy"))
    for requirement in sum(extras, project["dependencies"]):
        print(re.sub(r">=([^,]+).*", r"==\1", requirement))

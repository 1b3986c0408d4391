"""Checks an installed dso-branch from outside the checkout: `ENV/bin/python -I scripts/check_install.py`.

It profiles, trains and tunes a rule on tiny auctions, uses it in every way, and solves a model with each shipped rule.
"""

import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyscipopt

import dso_branch

SETTINGS = """\
collect: {dimensions: {items: 40, bids: 150}, train_samples: 40, valid_samples: 20, test_samples: 20, cap: 8}
scip: {separating/maxroundsroot: 1}
tune: {seconds: 5}
"""


def command(line: str) -> dict[str, Any]:
    program = Path(sys.executable).with_name("dso-branch")
    return json.loads(subprocess.run([program, *line.split(), "--json"], stdout=subprocess.PIPE, check=True).stdout)


def optimum(file: str, rule: str | None) -> float:
    model = pyscipopt.Model()
    model.hideOutput()
    model.readProblem(file)
    model.setSeparating(pyscipopt.SCIP_PARAMSETTING.OFF)
    model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
    handle = dso_branch.attach(model, rule, force=True) if rule else None
    model.optimize()
    assert rule in (None, "run") or handle.calls, f"{rule} made no decision"
    return round(model.getObjVal(), 5)


def check() -> None:
    Path("tiny.yaml").write_text(SETTINGS)
    assert command("profile --instance cauctions --config tiny.yaml --budget 5s")["solves"]
    assert command("train --instance cauctions --config tiny.yaml --tune-scip --iterations 5 --out run")["check"]
    assert command("evaluate run --instance cauctions --count 2")["cases"] == 2
    assert Path(command("report run")["report"]).is_file()
    assert "SCIPincludeBranchruleDso" in command("export general --format c")["text"]
    assert len(dso_branch.accuracy(["slack"], dso_branch.load_samples("cauctions", "test"))) == 1
    file = command("generate --instance cauctions --set collect.dimensions.bids=250 --count 1 --out models")["files"][0]
    assert command(f"solve {file} --rule run --force --solution best.sol")["status"] == "optimal"
    rules = (None, "run", "setcover", "cauctions", "facilities", "indset", "general", "cauctions-fast")
    assert len({optimum(file, rule) for rule in rules}) == 1, "the optima differ"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        check()
    home = Path(dso_branch.__file__).parent
    packages = ", ".join(f"{name} {version(name)}" for name in ("pyscipopt", "numba", "numpy", "torch"))
    print(
        f"It works: {home} ({'writable' if os.access(home, os.W_OK) else 'read-only'}), {sys.version[:7]}, {packages}."
    )

"""Solves one more auction with SCIP's defaults and with a rule: `python examples/attach.py RULE`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pyscipopt

import dso_branch

with tempfile.TemporaryDirectory() as folder:
    size = "collect.dimensions={items: 70, bids: 350}"
    generate = ["generate", "--instance", "cauctions", "--count", "1", "--seed", "1", "--set", size, "--out", folder]
    subprocess.run([sys.executable, "-m", "dso_branch", *generate], check=True, stdout=subprocess.DEVNULL)
    for rule in (None, sys.argv[1]):
        model = pyscipopt.Model()
        model.hideOutput()
        model.readProblem(str(next(Path(folder).iterdir())))
        if rule:
            dso_branch.attach(model, rule)
        model.optimize()
        print(f"{rule or 'SCIP alone'}: objective {model.getObjVal():.2f} in {model.getSolvingTime():.2f} s")

"""The cache of a solve's native code. scripts/check_image.py tries it on a read-only install."""

import json
import platform
import re
import shutil
import subprocess
import zlib

import pytest

from dso_branch.native import callbacks
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Rule

SOLVE = """
import sys, dso_branch, pyscipopt
model = pyscipopt.Model()
model.hideOutput()
model.addCons(2 * model.addVar(vtype="I", obj=-3) <= 9)
dso_branch.attach(model, "rule.json")
model.optimize()
print(round(model.getObjVal()), "numba" in sys.modules)
"""


def test_a_rule_without_a_formula_compiles_only_its_safeguard_and_then_needs_no_numba(python, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    Rule(parameters={"heuristics": "off"}).save(tmp_path / "rule.json")
    assert [python("-c", SOLVE).stdout for _ in range(2)] == ["-12 True\n", "-12 False\n"]
    stored = sorted(tmp_path.glob("cache/*/*"))
    functions = [re.search(r"\.(_\w+)\.", path.name)[1] for path in stored]
    assert functions == ["_call", "_release", "_start", "_begin", "_end", "_react"]
    stored[0].write_bytes((whole := stored[0].read_bytes())[:-9] + bytes(9))
    assert python("-c", SOLVE).stdout == "-12 True\n" and len(zlib.decompress(stored[0].read_bytes())) > len(whole)


def test_a_cache_that_cannot_be_written_costs_only_time(python, tmp_path, monkeypatch):
    Rule(parameters={"heuristics": "off"}, safeguard=None).save(tmp_path / "rule.json")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "rule.json"))
    done = python("-c", SOLVE)
    assert done.stdout == "-12 True\n" and "Run `dso-branch compile`" in done.stderr


def test_after_compile_no_shipped_rule_needs_numba(python, tmp_path):
    assert json.loads(python("-m", "dso_branch", "compile", "--json").stdout)["folders"]
    program = "import sys, dso_branch, pyscipopt; from dso_branch.solver.rule_files import shipped_names as names; "
    program += "sys.modules['numba'] = None; print(len([dso_branch.attach(pyscipopt.Model(), n) for n in names()]))"
    assert python("-c", program).stdout == "9\n"


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("objdump"), reason="it needs objdump on x86-64")
def test_the_code_has_no_instruction_that_an_older_processor_lacks(tmp_path):
    branching_rule.load_all()
    stored = (path for folder in callbacks.folders_in_use() for path in folder.glob("*branching_rule._branch.*"))
    (tmp_path / "code.o").write_bytes(zlib.decompress(max(stored, key=lambda path: path.stat().st_mtime).read_bytes()))
    text = subprocess.run(["objdump", "-d", tmp_path / "code.o"], capture_output=True, text=True, check=True).stdout
    assert "mulps" in text and not re.search(r"%[yz]mm|\t(v[a-z]+|blendv\w+|round[sp][sd]|popcnt|shlx) ", text)

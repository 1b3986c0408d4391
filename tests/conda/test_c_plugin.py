"""The exported plugin, compiled against this environment's SCIP and held to the Python definitions."""

import ctypes
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyscipopt
import pytest

from dso_branch import parse
from dso_branch.exports import exported
from dso_branch.instances.reading.files import read_model
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.solver import parameters, scip
from dso_branch.solver.advice import stock_parameters
from dso_branch.solver.extractor import Extractor
from dso_branch.solver.features.catalogue import FEATURES
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.solver.rule_files import load_rule, shipped_names
from tests.support import models
from tests.support.hosts import HOSTS
from tests.support.models import market_split
from tests.support.rules import rule_of

pytestmark = pytest.mark.skipif(
    not (Path(sys.prefix, "include/scip/scip.h").exists() and shutil.which("cc")), reason="needs SCIP's headers and cc"
)

PROBE = """
int probe(SCIP* scip, SCIP_BRANCHRULEDATA* data, float* values)
{
   Node node;
   if( candidates(scip, &node) != SCIP_OKAY || features(data, &node, values) != SCIP_OKAY )
      return -1;
   SCIPfreeBufferArray(scip, &node.cols);
   return node.count;
}
"""
MODELS = {
    "setcover": lambda: models.small("setcover", cuts=True),
    "cauctions": lambda: models.small("cauctions"),
    "facilities": lambda: models.small("facilities"),
    "priorities": lambda: models.mixed(2, cuts=True, priorities=True),
    "row constants": models.with_row_constants,
    "restarts": lambda: models.restarting(models.mixed(0)),
}


def compiled(folder, rule, more=""):
    (folder / "rule.c").write_text(exported(rule, "c") + more)
    flags = ["-std=c99", "-O2", "-DNDEBUG", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    paths = ["-isystem", f"{sys.prefix}/include", f"-L{sys.prefix}/lib", f"-Wl,-rpath,{sys.prefix}/lib"]
    subprocess.run(["cc", *flags, *paths, "rule.c", "-o", "rule.so", "-lscip", "-lm"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "rule.so"))


@pytest.mark.parametrize("candidates", ["fractional", "pseudo"])
def test_every_feature_is_equal_to_the_last_bit(tmp_path, candidates):
    library, varied = compiled(tmp_path, Rule(parse(" + ".join(FEATURES)), candidates), PROBE), set()
    for make in MODELS.values():
        model, extractor, data = make(), Extractor(FEATURES, candidates), np.zeros(16, np.intp)

        def visit(model, extractor=extractor, data=data):
            solver = scip.address(model)
            expected = extractor.extract(solver)[1]
            found = np.full(expected.T.shape, np.nan, np.float32)
            assert library.probe(*map(ctypes.c_void_p, (solver, data.ctypes.data, found.ctypes.data))) == len(expected)
            for name, values in zip(FEATURES, expected.T, strict=True):
                np.testing.assert_array_equal(found[extractor.slots[name]], values, err_msg=name)
                varied.update([name] * bool(values.any()))

        def end_run(extractor=extractor, data=data):
            extractor.forget_root()
            data[1] = 0

        models.Watcher(model, visit, end_run).solve(30)
    assert len(varied) >= len(FEATURES) - 10


OPERATORS = (
    "max(slack / age, log(coefs - 0.5)) - exp(-2 * slack) * pow(sqrt(root_cdeg_var - slack), min(ps_score, 0.3))"
)
LEAN = rule_of("slack", parameters={"heuristics": "off", "separating": "off", "presolving/maxrestarts": 0})
RULES = {
    "constant factor": rule_of("slack * has_lb", max_depth=4, first_child="down"),
    "overflowing": rule_of("exp(200 * ps_score) * slack - exp(200 * sol_frac)", "pseudo", max_nodes=30),
    "ties": rule_of("type_0 + basis_step * 0"),
    "no formula": Rule(parameters={"separating": "off", "branching/scorefunc": "s", "branching/scorefac": 0.5}),
    "long": rule_of("slack / " * 300 + "age"),
    "operators": rule_of(OPERATORS, max_depth=-1, shortlist=3, first_child="up"),
    "too much work": replace(LEAN, safeguard=Safeguard(max_work=60.0, variables=(1, 100))),
    "no safeguard": replace(LEAN, safeguard=None),
} | {name: load_rule(name) for name in shipped_names()}


@pytest.mark.parametrize("name", RULES)
def test_it_searches_the_same_tree_as_attach(tmp_path, name):
    library = compiled(tmp_path, RULES[name])
    for make in MODELS.values():
        ours, theirs, paths = make(), make(), ([], [])
        handle = branching_rule.attach(ours, RULES[name])
        assert library.SCIPincludeBranchruleDso(ctypes.c_void_p(scip.address(theirs))) == scip.OKAY
        for model, path in zip((ours, theirs), paths, strict=True):
            models.Watcher(
                model, lambda m, path=path: path.append((m.getCurrentNode().getNumber(), m.getLPObjVal()))
            ).solve(150)
        assert paths[0] == paths[1] and ours.getNLPIterations() == theirs.getNLPIterations()
        assert parameters.changed_in(ours) == parameters.changed_in(theirs)
        assert library.SCIPgetNTiesDso(ctypes.c_void_p(scip.address(theirs))) == handle.ties
        assert fell_back(library, theirs) == handle.fell_back
        assert handle.fell_back or bool(handle.calls + handle.ties) == bool(RULES[name].formula)


def fell_back(library, model):
    library.SCIPgetFellBackDso.restype = ctypes.c_char_p
    reason = library.SCIPgetFellBackDso(ctypes.c_void_p(scip.address(model)))
    return reason and reason.decode()


@pytest.mark.parametrize("users", [None, "setHeuristics", "setSeparating"])
def test_its_safeguard_and_its_regard_for_the_users_presets_are_those_of_attach(tmp_path, users):
    """A solve is made late by lowering its time limit at the fourth branching."""
    rule, reasons = replace(LEAN, safeguard=Safeguard(max_work=700.0, variables=(1, 100))), set()
    library = compiled(tmp_path, rule)

    def auction():
        return GeneratedInstance("cauctions", {"items": 50, "bids": 200}, 0, "unseen", 0).load()

    for make, late in ((auction, True), (market_split, True), (market_split, False)):
        ours, theirs, seen = make(), make(), ([], [])
        for model in (ours, theirs):
            model.setParams({"separating/maxroundsroot": 1, "presolving/maxrounds": 0})
            if users:
                getattr(model, users)(pyscipopt.SCIP_PARAMSETTING.AGGRESSIVE)
        handle = branching_rule.attach(ours, rule)
        assert library.SCIPincludeBranchruleDso(ctypes.c_void_p(scip.address(theirs))) == scip.OKAY
        for model, path in zip((ours, theirs), seen, strict=True):

            def visit(model, path=path, late=late):
                path.append((model.getNLPIterations(), parameters.changed_in(model) | {"limits/time": 0}))
                if late and len(path) == 4:
                    model.setParam("limits/time", 4.9 * model.getSolvingTime())
                elif late and len(path) == 5:
                    model.interruptSolve()

            models.Watcher(model, visit).solve(400)
        assert seen[0][:4] == seen[1][:4] and (late or seen[0] == seen[1])
        assert fell_back(library, theirs) == handle.fell_back
        reasons.add(handle.fell_back)
    assert reasons == {None if users == "setHeuristics" else "time_limit", "no_solution", "work"}


@pytest.mark.parametrize(
    "host", ["sets limits/restarts", "counts as_it_is", "counts prepared_after", "reoptimises after", "brings_a_pricer"]
)
def test_its_safeguard_harms_no_host(tmp_path, monkeypatch, host):
    monkeypatch.chdir(tmp_path)
    carried = {**LEAN.parameters, "conflict/enable": False, "conflict/cleanboundexceedings": False}
    library = compiled(tmp_path, replace(LEAN, parameters=carried, safeguard=Safeguard(max_work=150.0)))
    program = HOSTS[host][0]
    found = program(lambda model: library.SCIPincludeBranchruleDso(ctypes.c_void_p(scip.address(model))))
    assert found == program(lambda model: None)


def test_the_recipe_in_the_file_builds_a_solver_that_needs_no_python(tmp_path):
    rule = Rule(parse("slack * acons_nb1"))
    (tmp_path / "rule.c").write_text(text := exported(rule, "c"))
    (tmp_path / "model.lp").write_text(GeneratedInstance("cauctions", {"items": 40, "bids": 150}, 0, "test", 0).text())
    (tmp_path / "scip.set").write_text("separating/maxroundsroot = 0\n")
    recipe = re.search(r"cc [^\n]*-DDSO_MAIN.*?-lm", text, re.S)[0].replace("\n *", "\n")
    script = f"SCIP={sys.prefix}\n{recipe} && ./solver -f model.lp"
    printed = subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    model = read_model(tmp_path / "model.lp")
    model.setParam("separating/maxroundsroot", 0)
    handle = branching_rule.attach(model, rule)
    model.optimize()
    assert int(re.search(r"Solving Nodes\s*: (\d+)", printed)[1]) == model.getNNodes() and handle.calls


def test_the_stock_program_searches_the_tree_of_the_parameters_alone(tmp_path):
    rule = load_rule("cauctions-fast")
    (tmp_path / "rule.set").write_text(exported(rule, "set", force=True))
    (tmp_path / "model.lp").write_text(GeneratedInstance("cauctions", {"items": 40, "bids": 150}, 0, "test", 0).text())
    command = [f"{sys.prefix}/bin/scip", "-s", "rule.set", "-f", "model.lp"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    branching_rule.attach(
        model := read_model(tmp_path / "model.lp"), Rule(parameters=stock_parameters(rule), safeguard=None)
    )
    model.optimize()
    assert int(re.search(r"Solving Nodes\s*: (\d+)", printed)[1]) == model.getNNodes() > 1

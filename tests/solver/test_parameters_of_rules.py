import itertools
import json
from collections import Counter

import numpy as np
import pyscipopt
import pytest

import dso_branch
from dso_branch.instances.families import FAMILIES
from dso_branch.instances.reading.files import read_model
from dso_branch.solver import presets
from dso_branch.solver.parameters import changed_in
from dso_branch.solver.profile import BRANCHED_ON, profile_of
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from tests.support import models
from tests.support.rules import rule_of

CARRIED = {"heuristics": "fast", "separating": "off", "conflict/enable": False, "presolving/maxrestarts": 0}


def by_hand():
    model = pyscipopt.Model()
    model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.FAST)
    model.setSeparating(pyscipopt.SCIP_PARAMSETTING.OFF)
    model.setParams({"conflict/enable": False, "presolving/maxrestarts": 0, "heuristics/completesol/freq": 0})
    return changed_in(model)


@pytest.mark.parametrize("rule", [rule_of("slack", parameters=CARRIED), Rule(parameters=CARRIED)])
def test_attach_sets_them_but_keeps_what_the_user_has_changed_or_fixed(tmp_path, rule):
    rule.save(tmp_path / "rule.json")
    assert json.loads((tmp_path / "rule.json").read_text())["version"] == 4 and load_rule(tmp_path) == rule
    model, own = pyscipopt.Model(), {"separating/gomory/freq": 3, "limits/gap": 0.1}
    model.setParams(own)
    (tmp_path / "fix.set").write_text("conflict/enable = TRUE fix\n")
    model.readParams(str(tmp_path / "fix.set"))
    dso_branch.attach(model, tmp_path)
    assert changed_in(model) | {"conflict/enable": False} == by_hand() | own and model.getParam("conflict/enable")


def test_without_a_formula_scip_searches_its_own_tree(tmp_path):
    Rule(parameters={"conflict/enable": False}).save(tmp_path / "rule.json")
    ruled, plain = models.mixed(0), models.mixed(0)
    handle = dso_branch.attach(ruled, tmp_path)
    plain.setParam("conflict/enable", False)
    ruled.optimize()
    plain.optimize()
    assert ruled.getNLPIterations() == plain.getNLPIterations() and handle.calls == handle.ties == 0


@pytest.mark.parametrize(
    "name",
    [
        *("enigma", "flugpl", "lseu", "p0201", "stein27"),
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("bell5", "blend2", "dcmulti", "l152lav", "misc03", "pp08a", "vpm2")
        ),
    ],
)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_fast_rules_find_the_published_optimum(family, name):
    path, optimum = models.miplib(name)
    model, rule = read_model(path), load_rule(f"{family}-fast")
    dso_branch.attach(model, f"{family}-fast")
    model.setParam("limits/nodes", 20_000)  # without cuts, some take millions
    model.optimize()
    tolerance = 1e-6 * max(abs(optimum), 1)
    assert model.getDualbound() - tolerance <= optimum <= model.getPrimalbound() + tolerance
    assert model.getStatus() in ("optimal", "nodelimit") and "--tune-scip" in " ".join(rule.origin.commands)


@pytest.mark.parametrize("section", presets.PRESETS)
@pytest.mark.parametrize(("users", "rules"), list(itertools.permutations(presets.LEVELS, 2)))
def test_a_preset_of_the_users_keeps_its_whole_section(tmp_path, section, users, rules):
    model = pyscipopt.Model()
    getattr(model, presets.PRESETS[section])(getattr(pyscipopt.SCIP_PARAMSETTING, users.upper()))
    before = changed_in(model)
    Rule(parameters={section: rules, "conflict/enable": False}).save(tmp_path / "rule.json")
    dso_branch.attach(model, tmp_path)
    assert changed_in(model) == before | {"conflict/enable": False}


@pytest.mark.parametrize("index", [str, lambda j: f"[{j},3]", lambda j: f"_{chr(65 + j // 26)}{chr(97 + j % 26)}"])
def test_a_profile_counts_the_branchings_by_group_of_variables(index):
    model = models.bare(pyscipopt.Model())
    x = [model.addVar(("open" if j % 2 else "use") + index(j), "B", obj=j % 2) for j in range(60)]
    for row in np.random.default_rng(0).integers(1, 100, (5, 60)).tolist():
        model.addCons(pyscipopt.quicksum(a * v for a, v in zip(row, x, strict=True)) == sum(row) // 2)
    chosen = Counter()

    def visit(model):
        if branchings := model.getCurrentNode().getParentBranchings():
            chosen[branchings[0][0].name[2]] += 1

    models.Watcher(model, visit).solve(1000)
    counts = {name: count for name, count in profile_of(model).items() if name.startswith(BRANCHED_ON)}
    opened, used = (
        counts.pop(BRANCHED_ON + name) for name in ("open… (binary, with a cost)", "use… (binary, no cost)")
    )
    assert not counts and opened / (opened + used) == pytest.approx(chosen["o"] / chosen.total(), abs=0.1)

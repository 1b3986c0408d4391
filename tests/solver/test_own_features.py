import abc
import gc
import threading
import weakref

import numpy as np
import pytest

import dso_branch
from dso_branch import UserError
from dso_branch.errors import FeatureError
from dso_branch.evaluation.solving import Case, solve_all
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.runtime import own_features
from dso_branch.solver.rule_files import load_rule
from tests.support import models
from tests.support.features import feature_file
from tests.support.rules import rule_of
from tests.support.small_runs import FEW_CUTS

CASE = Case(GeneratedInstance("cauctions", models.SMALL["cauctions"], 0, "unseen", 0), 0, FEW_CUTS, 60)


def cost(model, variables):
    return [variable.getObj() for variable in variables]


def tree(rule, make=lambda: models.small("cauctions")):
    handle = dso_branch.attach(model := make(), rule)
    model.optimize()
    return model.getNNodes(), model.getNLPIterations(), handle.calls, handle.ties


@pytest.mark.parametrize("candidates", ["fractional", "pseudo"])
def test_a_python_twin_of_a_native_feature_searches_the_same_tree(tmp_path, candidates):
    assert dso_branch.feature(cost) is cost
    for make in (lambda: models.small("cauctions"), lambda: models.restarting(models.mixed(1, priorities=True))):
        trees = []
        for name in ("cost", "coefs"):
            rule_of(f"slack * nnzrs - {name}", candidates=candidates).save(tmp_path / "rule.json")
            trees.append(tree(tmp_path, make))
        assert trees[0] == trees[1] and trees[0][2] > 3


@pytest.mark.parametrize(
    "form", [iter, tuple, np.array, lambda values: [*values[:-1], None], lambda v: [np.inf, *v[1:]]]
)
def test_what_it_may_return(form):
    @dso_branch.feature
    def Mine(model, variables):
        return form(cost(model, variables))

    assert tree("mine + slack")[2] > 3


def test_it_gets_the_users_own_model_and_does_not_keep_it_alive():
    seen = set()

    @dso_branch.feature
    def mine(model, variables):
        seen.add(model.data)
        return cost(model, variables)

    model = models.small("cauctions")
    model.data, handle, gone = "mine", dso_branch.attach(model, "mine"), weakref.ref(model)
    model.optimizeNogil()
    del model
    gc.collect()
    assert seen == {"mine"} and gone() is None and handle.calls


def test_its_time_is_counted_and_other_rules_never_call_it():
    calls = []

    @dso_branch.feature
    def mine(model, variables):
        calls.append(started := model.getSolvingTime())
        while model.getSolvingTime() < started + 0.002:
            pass
        return cost(model, variables)

    solve_all(CASE, [load_rule("slack")])
    assert not calls
    outcome = solve_all(CASE, [load_rule("mine")])[0].outcome
    assert outcome.rule_seconds >= 0.002 * len(calls) > 0


FAULTS = {
    "return 1 / 0": ['own.py", line 4, in mine', "1 / 0", "ZeroDivisionError"],
    "raise Exception('SCIP: mine')": ["line 4", "SCIP: mine"],
    "raise SystemExit": ["line 4", "SystemExit"],
    "return [1] * (len(variables) + 1)": ["numbers for", 'own.py", line 2', "one number for each"],
    "pass": ["gave None", 'own.py", line 2'],
    "return [[1]] * len(variables)": ["gave the shape"],
    "return ['x'] * len(variables)": ["could not convert", "mine failed"],
}


@pytest.mark.parametrize("body", FAULTS)
def test_a_fault_is_raised_with_the_users_traceback_and_is_no_crash(tmp_path, body):
    own_features.load_file(feature_file(tmp_path, body))
    for rules in (["mine"], ["slack", "mine", "ps_score"]):  # the second in a forked process
        with pytest.raises(FeatureError) as caught:
            solve_all(CASE, [*map(load_rule, rules)])
        assert all(text in str(caught.value) for text in FAULTS[body])


def test_in_the_users_own_solve_a_fault_is_shown_and_optimize_raises(tmp_path, caplog):
    own_features.load_file(feature_file(tmp_path, "return 1 / 0"))
    with pytest.raises(Exception, match="SCIP"):
        tree("mine")
    assert 'own.py", line 4, in mine' in caplog.text


@pytest.mark.parametrize("name", ["slack", "Sqrt", "general", "pscost", "größe", "<lambda>", "If"])
def test_names_that_would_mean_two_things_are_refused(name):
    def function(model, variables): ...

    function.__name__ = name
    with pytest.raises(UserError, match=r"Rename|needs a name"):
        dso_branch.feature(function)


def test_a_rule_file_holds_the_name_alone(tmp_path):
    dso_branch.feature(cost)
    load_rule("cost * slack").save(tmp_path / "rule.json")
    assert "getObj" not in (tmp_path / "rule.json").read_text()
    own_features.OWN.clear()
    with pytest.raises(UserError, match=r"Unknown feature 'cost'.*--features FILE\.py"):
        load_rule(tmp_path)


SOURCE = """
import dso_branch, functools, torch
WEIGHT, NAMES, NET = {weight}, {{"a", "b", "c"}}, torch.tensor([{tensor}])
class Scaler:
    @property
    def factor(self):
        return {method}
    @staticmethod
    def apply(value):
        return value * Scaler().factor
@functools.cache
def helper(value, depth={default}):
    return helper(value, depth - 1) if depth else Scaler().apply(value) + {helper}
@dso_branch.feature
@torch.no_grad()
def mine(model, variables):
    return [WEIGHT * NET[0] * helper(v.getObj()) for v in variables if v.name not in NAMES]
"""


def test_the_digest_follows_all_that_the_function_names_and_not_its_place(tmp_path, python):
    def digest(name, text):
        (tmp_path / name).write_text(text)
        own_features.load_file(tmp_path / name)
        return own_features.digests(["mine", "slack"])["mine"]

    parts = dict.fromkeys(("weight", "tensor", "method", "default", "helper"), 1)
    first = digest("a.py", SOURCE.format(**parts))
    assert len({first, *(digest("a.py", SOURCE.format(**parts | {part: 2})) for part in parts)}) == 6
    assert digest("b.py", "# A comment.\n\n" + SOURCE.format(**parts)) == first
    program = "from dso_branch.runtime.own_features import *; load_file(Path('b.py')); print(digests(OWN)['mine'])"
    assert python("-c", program).stdout.strip() == first
    sent = own_features.packed()
    own_features.OWN.clear()
    assert own_features.run_with(sent, tree, "mine") == tree("coefs")


def test_what_cannot_reach_a_worker_is_named():
    lock = threading.Lock()

    @dso_branch.feature
    def mine(model, variables):
        with lock:
            return cost(model, variables)

    for step in (own_features.packed, lambda: own_features.digests(["mine"])):
        with pytest.raises(UserError, match=r"cannot be sent to the workers.*lock"):
            step()
    assert tree("mine")[2] > 3


def test_the_digest_follows_a_classs_private_attributes():
    def digest(sign):
        class Scorer(abc.ABC):  # noqa: B024
            _sign = sign

        @dso_branch.feature
        def mine(model, variables):
            return [Scorer._sign] * len(variables)

        return own_features.digests(["mine"])

    assert digest(1) == digest(1) != digest(-1)

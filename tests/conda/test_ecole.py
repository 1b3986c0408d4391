import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest

import dso_branch
from dso_branch.data.planning import plan_splits
from dso_branch.data.source import Source
from dso_branch.instances.folders import split_folder
from dso_branch.instances.listing import Folder
from dso_branch.instances.reading.files import read_model
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.solver import labels, scip
from dso_branch.solver.features.catalogue import FEATURES, SYMB4CO
from dso_branch.solver.graph import graph_of
from dso_branch.solver.plugins import branching_rule
from tests.support import models
from tests.support.rules import rule_of
from tests.support.small_runs import FEW_CUTS, TINY, TINY_FLAGS, flags_of

ecole = pytest.importorskip("ecole")
ours = pytest.importorskip("dso_branch.ecole")

SCRIPTS = Path(__file__).parents[2] / "scripts"
SHAPES = models.SMALL | {"setcover": {"rows": 300, "columns": 300}}
BIPARTITE = [1, 2, 3, 4, 0, 5, 6, 10, 11, 9, 15, 16, 17, 18, 7, 12, 8, 13, 14]
"""Where NodeBipartite has each of our first 19 features."""


def started(observation, family="cauctions", pseudo=False, **parameters):
    parameters = FEW_CUTS | {"branching/pscost/priority": 50_000} | parameters
    environment = ecole.environment.Branching(
        observation_function=observation, scip_params=parameters, pseudo_candidates=pseudo
    )
    environment.seed(1)
    model = GeneratedInstance(family, SHAPES[family], 0, "unseen", 0).load()
    seen, actions, _, done, _ = environment.reset(ecole.scip.Model.from_pyscipopt(model))
    assert not done
    return environment, seen, actions


def nodes(observation, family, pseudo=False):
    environment, seen, actions = started(observation, family, pseudo)
    for _ in range(12):
        yield environment.model.as_pyscipopt(), seen, actions
        seen, actions, _, done, _ = environment.step(ecole.Default)
        if done:
            return


def test_the_environment_has_no_torch():
    assert importlib.util.find_spec("torch") is None


@pytest.mark.parametrize("family", ["cauctions", "setcover", "facilities"])
def test_our_labels_are_ecoles(family):
    for model, (seen, scores), _ in nodes((ours.Features(), ecole.observation.StrongBranchingScores()), family):
        found = labels.strong_branching_scores(model, model.getLPBranchCands()[0])
        np.testing.assert_allclose(found, scores[seen.actions], rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("candidates", ["fractional", "pseudo"])
def test_our_first_19_features_are_node_bipartites(candidates):
    observation = (ours.Features(SYMB4CO[:19], candidates), ecole.observation.NodeBipartite())
    for family in ("cauctions", "facilities"):
        for _, (seen, graph), actions in nodes(observation, family, candidates == "pseudo"):
            assert seen.actions.tolist() == actions.tolist()
            np.testing.assert_allclose(
                seen.values, graph.variable_features[actions][:, BIPARTITE], rtol=1e-6, atol=1e-9
            )


@pytest.mark.parametrize("family", ["cauctions", "setcover", "facilities"])
def test_our_graphs_are_node_bipartites(family):
    for model, theirs, actions in nodes(ecole.observation.NodeBipartite(), family):
        graph = graph_of(scip.address(model), [each.ptr() for each in model.getLPBranchCands()[0]])
        assert graph.candidates.tolist() == actions.tolist()
        np.testing.assert_allclose(graph.variables, theirs.variable_features, rtol=1e-6, atol=1e-9)
        np.testing.assert_allclose(graph.rows, theirs.row_features, rtol=1e-6, atol=1e-7)
        edges = [np.repeat(np.arange(len(graph.rows)), graph.sizes), graph.columns]
        np.testing.assert_array_equal(edges, theirs.edge_features.indices)
        np.testing.assert_allclose(graph.coefficients, theirs.edge_features.values, rtol=1e-6)


def test_a_users_feature_is_an_observation_too():
    @dso_branch.feature
    def cost(model, variables):
        return [variable.getObj() for variable in variables]

    for _, seen, _ in nodes(ours.Features(["cost", "coefs"]), "cauctions"):
        np.testing.assert_array_equal(*seen.values.T)


def test_a_rule_as_a_policy_searches_the_tree_that_attach_does(tmp_path):
    rule = rule_of("slack * acons_nb1 + 0.1 * root_cdeg_mean", max_depth=0)
    rule.save(tmp_path / "rule.json")
    policy, taken = ours.Policy(tmp_path), []
    environment, seen, actions = started(policy.observation_function)
    model = GeneratedInstance("cauctions", models.SMALL["cauctions"], 0, "unseen", 0).load()
    known = model.getParams()
    model.setParams({k: v for k, v in environment.model.as_pyscipopt().getParams().items() if known.get(k, v) != v})
    done = False
    while not done:
        taken.append(policy(seen, actions))
        seen, actions, _, done, _ = environment.step(taken[-1])
    handle = branching_rule.attach(model, rule)
    model.optimize()
    solved = environment.model.as_pyscipopt()
    assert (solved.getNNodes(), solved.getNLPIterations()) == (model.getNNodes(), model.getNLPIterations())
    assert 0 < handle.calls == sum(isinstance(action, int) for action in taken) < len(taken)


@pytest.mark.parametrize("family", ["setcover", "cauctions", "facilities", "indset"])
def test_the_generating_script(python, tmp_path, family):
    done = python(SCRIPTS / "ecole_generate.py", "--instance", family, "--out", "m", "--counts", 2, 1, 1)
    assert done.returncode == 0, done.stderr
    splits = split_folder(Folder(tmp_path / "m"))
    assert [split.distinct for split in splits.values()] == [2, 1, 1]
    expected = {"setcover": 1000, "cauctions": 500, "facilities": 10_100, "indset": 750}[family]
    assert read_model(splits["test"][0].path).getNVars() == expected


def test_the_collecting_script_takes_a_folder(python, tmp_path):
    (tmp_path / "m").mkdir()
    for index in range(5):
        models.small("cauctions", index).writeProblem(str(tmp_path / "m" / f"{index}.lp"), verbose=False)
    settings = {name: value for name, value in TINY.items() if "dimensions" not in name} | {"collect.graphs": True}
    done = python(SCRIPTS / "ecole_collect.py", "--instance", "m", "--jobs", 1, *flags_of(settings))
    assert done.returncode == 0, done.stderr
    plans = plan_splits(Source.load(str(tmp_path / "m"), settings), tmp_path / "samples")
    store = plans["train"].store
    assert len(store.load()) >= 30
    for index, count in store.select():
        graph, samples = store.graph(index, count - 1), store.read(index).take([count - 1])
        np.testing.assert_array_equal(graph.variables[graph.candidates, 8], samples.column("sol_val"))


def test_the_collecting_script_fills_the_store_that_train_reads(python, cli, tmp_path, caplog):
    done = python(SCRIPTS / "ecole_collect.py", "--instance", "cauctions", "--jobs", 2, *TINY_FLAGS)
    assert done.returncode == 0, done.stderr
    plans = plan_splits(Source.load("cauctions"), tmp_path / "samples")
    samples = plans["train"].store.load()
    assert len(samples) >= 30 and samples.features == FEATURES and (samples.scores > 0).all()
    assert "Using the samples from ecole" in caplog.text
    result = json.loads(cli("test", "slack * acons_nb1", "--instance", "cauctions", "--json")[1])
    assert result["store"].endswith(plans["test"].store.folder.name)
    assert result["top5"] > result["baselines"]["random"]["top5"]


def test_our_own_jobs_run_with_the_pyscipopt_that_ecole_brings(cli):
    flags = ["--instance", "cauctions", "--jobs", 1, "--json", *TINY_FLAGS]
    assert json.loads(cli("collect", *flags)[1])["splits"]["train"]["samples"] >= 30
    assert json.loads(cli("evaluate", "slack", "--count", 1, *flags)[1])["policies"][-1]["solved"] == 1

from functools import partial

import pytest
import torch

from dso_branch import parse
from dso_branch.data import accuracy
from dso_branch.search.ensemble.tensors import TorchEnsemble
from dso_branch.search.finalists import Finalist, Finalists
from tests.support.planted import PLANTED, planted, searched

AGENT_ALONE = {"genetic.generations": 0, "search.fit_constants": False}


def held_out_accuracy(search):
    return accuracy.of_formula(search.finalists.ranked[0].formula, planted(2, 500)).top1


def test_ppo_recovers_a_planted_formula_that_random_sampling_misses(monkeypatch):
    monkeypatch.setattr("dso_branch.search.ppo._ENTROPY", 0.15)
    budget = {"search.iterations": 300, "agent.units": 32}
    assert held_out_accuracy(searched(AGENT_ALONE, budget)[0]) == 1
    assert held_out_accuracy(searched(AGENT_ALONE, budget, {"agent.kind": "random"})[0]) < 0.8


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_with_genetic_refinement_it_is_found_sooner_and_the_agent_learns_from_it(kind):
    search, steps = searched({"search.iterations": 40, "agent.kind": kind})
    assert held_out_accuracy(search) == 1 and len(search.finalists.ranked[0].formula) == len(parse(PLANTED))
    assert steps[-1].metrics["replay_loss"] < steps[0].metrics["replay_loss"]
    assert steps[-1].metrics["agent_precision"] > steps[0].metrics["agent_precision"] + 0.1


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_under_mixed_precision_the_network_computes_in_bfloat16_and_still_learns(kind):
    search, steps = searched({"search.iterations": 40, "agent.kind": kind, "agent.mixed_precision": True})
    assert held_out_accuracy(search) == 1
    assert steps[-1].metrics["agent_precision"] > steps[0].metrics["agent_precision"] + 0.1

    computed_in = set()
    search.loop.agent.head.register_forward_hook(lambda module, inputs, logits: computed_in.add(logits.dtype))
    search.loop.iterate()
    assert computed_in == {torch.bfloat16}
    assert {weights.dtype for weights in search.loop.agent.parameters()} == {torch.float32}


def test_a_seed_fixes_the_result_whatever_the_ensemble():
    def found(seed, make=None):
        return searched({"search.iterations": 3, "seed": seed}, make=make)[0].finalists.ranked

    assert found(0) == found(0, partial(TorchEnsemble, device="cpu")) != found(1)


def test_a_users_formula_is_a_starting_point_even_outside_the_language():
    start = PLANTED.replace("- acons_min4", "- acons_min4 / 1.0")
    search, _ = searched(AGENT_ALONE, {"search.iterations": 1, "search.start": [start]})
    assert held_out_accuracy(search) == 1


def test_stopping():
    search, steps = searched({"search.patience": 6, "search.start": [PLANTED]})
    assert search.stop_reason == "patience" and len(steps) == 7
    assert [step.iteration for step in steps if step.validated] == [1, 5, 7]
    assert [step.iteration for step in steps if step.improvement] == [1]
    assert searched({"search.seconds": 1e-6})[0].stop_reason == "seconds"


def test_the_pareto_front():
    def entry(text, top1, cost):
        return Finalist(parse(text), 1, cost, top1, top1, top1, top1)

    short, cheap, accurate = entry("age", 0.3, 5), entry("age * age", 0.2, 1), entry("age * slack", 0.5, 9)
    finalists = Finalists([entry("age + 1", 0.1, 2), short, cheap, accurate, entry("age * age * 2", 0.5, 9)])
    assert finalists.front == [short, cheap, accurate]
    assert finalists.ranked[:3] == [accurate, short, cheap]


def test_the_ladder_has_the_best_short_formulas_and_survives_a_file(tmp_path):
    """Of the planted formula's three terms, a formula of three tokens can hold the two that vary most."""
    finalists = searched({"search.iterations": 40})[0].finalists
    rungs = {len(entry.formula): entry for entry in finalists.ladder}
    assert rungs[3].formula == parse("cdeg_var - acons_min4") and rungs[7].valid_top1 == 1 and max(rungs) == 7
    assert rungs[3].valid_reward < rungs[5].valid_reward < rungs[7].valid_reward
    finalists.save(tmp_path)
    assert Finalists.load(tmp_path).ladder == finalists.ladder

import collections
import itertools

import numpy as np
import pytest
import torch

from dso_branch import parse
from dso_branch.formula.vocabulary import PAD, Vocabulary, lengths
from dso_branch.search import genetic, ppo
from dso_branch.search.agents import make_agent
from dso_branch.search.grammar import FORBIDDEN, make_grammar, observe
from dso_branch.search.rewards import Scored
from dso_branch.search.sampling import Transcript, sample
from dso_branch.settings.schema import AgentSettings, LanguageSettings

VOCABULARY = Vocabulary(["add", "mul", "exp", "log", 2.0, "slack", "age"])


def set_up(kind="lstm", layers=2, units=20, trained=True, **language):
    grammar = make_grammar(VOCABULARY, LanguageSettings(**{"prior_length": None, "max_length": 12} | language))
    settings = AgentSettings(kind=kind, layers=layers, units=units)
    agent = make_agent(len(VOCABULARY), grammar.max_length, settings, 0)
    if trained:
        torch.nn.init.normal_(agent.head.weight, std=2.0 if kind == "lstm" else 0.2, generator=torch.manual_seed(1))
    return agent, grammar


def is_legal(tokens, shortest, longest):
    open_slots = list(itertools.accumulate((VOCABULARY.arities[VOCABULARY.numbers[t]] - 1 for t in tokens), initial=1))
    complete = open_slots[-1] == 0 and min(open_slots[:-1]) > 0
    undone = {("exp", "log"), ("log", "exp")} & set(itertools.pairwise(tokens))
    return complete and shortest <= len(tokens) <= longest and not undone and bool({"slack", "age"} & set(tokens))


@pytest.mark.parametrize("kind", ["lstm", "transformer", "random"])
@pytest.mark.parametrize("longest", [3, 5, 64])
def test_sampled_formulas_obey_the_masks(kind, longest):
    agent, grammar = set_up(kind, trained=False, max_length=longest)
    rows = sample(agent, grammar, 300, np.random.default_rng(0))
    assert all(is_legal(VOCABULARY.decode(row).tokens, 3, longest) for row in rows)


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_sampling_follows_the_probabilities_that_training_uses(kind):
    agent, grammar = set_up(kind, max_length=4)
    sequences = itertools.chain(*(itertools.product(VOCABULARY.tokens, repeat=n) for n in (2, 3, 4)))
    legal = [tokens for tokens in sequences if is_legal(tokens, 3, 4)]
    rows = np.array([[VOCABULARY.numbers[t] for t in tokens] + [PAD] * (4 - len(tokens)) for tokens in legal], np.int16)
    expected = Transcript.of(grammar, rows, agent.device).replay(agent)[0].exp().detach().numpy()
    assert expected.sum() == pytest.approx(1, abs=1e-5) and expected.min() > 0

    drawn = collections.Counter(map(tuple, sample(agent, grammar, 20_000, np.random.default_rng(0)).tolist()))
    shares = np.array([drawn[tuple(row)] for row in rows.tolist()]) / 20_000
    assert (abs(shares - expected) < 4.5 * np.sqrt(expected / 20_000) + 1e-4).all()


def test_parents_siblings_and_the_papers_prior_as_worked_out_on_paper():
    _, grammar = set_up(max_length=64, prior_length=20)
    rows = VOCABULARY.encode([parse("exp(slack) * 2 + age"), parse(" + ".join(["age"] * 25))], 64)
    context, bias, exists = observe(grammar, rows, 0, 64)
    names = [*VOCABULARY.tokens, None]
    assert [(names[parent], names[sibling]) for parent, sibling, _ in context[0, :6]] == [
        *[(None, None), ("add", None), ("mul", None), ("exp", None), ("mul", "exp"), ("add", "mul")]
    ]
    assert exists.sum(axis=1).tolist() == [6, 49]
    assert bias[0, 0].tolist() == [0, 0, 0, 0, FORBIDDEN, FORBIDDEN, FORBIDDEN]
    assert bias[0, 3].tolist() == [0, 0, 0, FORBIDDEN, *[-(17**2) / 16] * 3]
    assert bias[1, 24].tolist() == [-1, -1, 0, 0, 0, 0, 0]


def update(agent, grammar, rows, rewards, replay, **settings):
    before = Transcript.of(grammar, np.concatenate([rows, replay]), agent.device)
    old = before.replay(agent)[0].detach()
    optimiser = torch.optim.Adam(agent.parameters(), 0.003)
    elite = Scored(rows, np.array(rewards, float), np.zeros(len(rows)), np.zeros(len(rows)))
    metrics = ppo.update(agent, optimiser, grammar, elite, replay, AgentSettings(**settings))
    assert np.isfinite(list(metrics.values())).all()
    return metrics, (before.replay(agent)[0].detach() - old).numpy()


ROWS = VOCABULARY.encode([parse("slack * slack"), parse("log(age + 2)"), parse("exp(log(age))")], 12)


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_ppo_favours_the_better_formula(kind):
    _, change = update(*set_up(kind, trained=False), ROWS[:2], [0.9, 0.2], ROWS[:0], epochs=4)
    assert change[0] > 0 and change[0] > change[1]


def test_first_epoch_losses_as_worked_out_on_paper():
    # An untrained agent chooses uniformly among 4, then 7, then 7 legal tokens of `slack * slack`.
    metrics, _ = update(*set_up(trained=False), ROWS[[0, 0, 0]], [3, 2, 1], ROWS[:1], epochs=1)
    assert metrics["policy_loss"] == pytest.approx(-0.5) and metrics["kl"] == metrics["clip_fraction"] == 0
    assert metrics["entropy_loss"] == pytest.approx(-0.05 * (np.log(4) + (0.9 + 0.81) * np.log(7)), rel=1e-5)
    assert metrics["replay_loss"] == pytest.approx(0.05 * np.log(4 * 7 * 7), rel=1e-5)


def test_clipping_caps_the_gain(monkeypatch):
    monkeypatch.setattr(ppo, "_ENTROPY", 0)
    metrics, _ = update(*set_up(trained=False), ROWS[:2], [1, 0], ROWS[:0], epochs=40)
    assert metrics["policy_loss"] == pytest.approx(-1.2 / 2) and metrics["clip_fraction"] >= 0.5


def test_replay_teaches_without_ratios_and_skips_what_the_masks_forbid(monkeypatch):
    monkeypatch.setattr(ppo, "_ENTROPY", 0)
    metrics, change = update(*set_up(trained=False), ROWS[:1], [1], ROWS[1:], epochs=5)
    assert metrics["policy_loss"] == 0 and change[1] > 0 and metrics["replay_loss"] < 10


def test_children_are_whole_formulas_that_fit():
    agent, grammar = set_up(trained=False)
    rng = np.random.default_rng(0)
    parents = sample(agent, grammar, 50, rng)
    children = genetic.breed(VOCABULARY, parents[:40], parents[40:], 3000, rng)
    formulas = {VOCABULARY.decode(row) for row in children}
    assert all(parse(str(formula)) == formula and formula.features for formula in formulas)
    assert len(formulas) > 1000 and lengths(children).max() == 12

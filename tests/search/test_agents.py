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
from dso_branch.search.judge import Scored
from dso_branch.search.lstm_sampler import sample_lstm
from dso_branch.search.sampling import Transcript, sample, sample_stepwise
from dso_branch.settings.schema import AgentSettings, LanguageSettings

VOCABULARY = Vocabulary(["add", "mul", "exp", "log", 2.0, "slack", "age"])


def set_up(kind="lstm", layers=2, units=20, trained=True, precision=False, **language):
    grammar = make_grammar(VOCABULARY, LanguageSettings(**{"prior_length": None, "max_length": 12} | language))
    settings = AgentSettings(kind=kind, layers=layers, units=units, mixed_precision=precision)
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
@pytest.mark.parametrize(("shortest", "longest"), [(1, 3), (5, 5), (4, 64)])
def test_sampled_formulas_obey_the_masks(kind, shortest, longest):
    agent, grammar = set_up(kind, trained=False, min_length=shortest, max_length=longest)
    rows = sample(agent, grammar, 300, np.random.default_rng(0), threads=2)
    assert all(is_legal(VOCABULARY.decode(row).tokens, shortest, longest) for row in rows)


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_sampling_follows_the_probabilities_that_training_uses(kind):
    agent, grammar = set_up(kind, min_length=2, max_length=4)
    sequences = itertools.chain(*(itertools.product(VOCABULARY.tokens, repeat=n) for n in (2, 3, 4)))
    legal = [tokens for tokens in sequences if is_legal(tokens, 2, 4)]
    rows = np.array([[VOCABULARY.numbers[t] for t in tokens] + [PAD] * (4 - len(tokens)) for tokens in legal], np.int16)
    expected = Transcript.of(grammar, rows, agent.device).replay(agent)[0].exp().detach().numpy()
    assert expected.sum() == pytest.approx(1, abs=1e-5) and expected.min() > 0

    drawn = collections.Counter(map(tuple, sample(agent, grammar, 20_000, np.random.default_rng(0)).tolist()))
    shares = np.array([drawn[tuple(row)] for row in rows.tolist()]) / 20_000
    assert (abs(shares - expected) < 4.5 * np.sqrt(expected / 20_000) + 1e-4).all()


@pytest.mark.parametrize(("layers", "units"), [(1, 64), (2, 128), (3, 20)])
def test_the_native_sampler_draws_what_torch_draws(layers, units):
    agent, grammar = set_up(layers=layers, units=units, prior_length=8, max_length=30)
    uniforms = np.random.default_rng(0).random((301, 30), np.float32)
    native = sample_lstm(agent, grammar, uniforms, threads=2)
    assert (native == sample_stepwise(agent, grammar, uniforms)).all(axis=1).mean() > 0.99  # all but knife edges
    np.testing.assert_array_equal(native, sample_lstm(agent, grammar, uniforms, threads=1))


def test_parents_siblings_and_the_papers_prior_as_worked_out_on_paper():
    _, grammar = set_up(min_length=4, max_length=64, prior_length=20)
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
    metrics = ppo.update(agent, optimiser, grammar, elite, replay, 1.0, AgentSettings(**settings))
    assert np.isfinite(list(metrics.values())).all()
    return metrics, (before.replay(agent)[0].detach() - old).numpy()


ROWS = VOCABULARY.encode([parse("slack * slack"), parse("log(age + 2)"), parse("exp(log(age))")], 12)


@pytest.mark.parametrize("precision", [False, True])
@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_ppo_favours_the_better_formula(kind, precision):
    _, change = update(*set_up(kind, trained=False, precision=precision), ROWS[:2], [0.9, 0.2], ROWS[:0], epochs=4)
    assert change[0] > 0 and change[0] > change[1]


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_mixed_precision_gives_the_same_probabilities_but_for_rounding(kind):
    (exact, grammar), (rounded, _) = set_up(kind), set_up(kind, precision=True)
    transcript = Transcript.of(grammar, ROWS[:2], exact.device)
    error = (transcript.replay(rounded)[0] - transcript.replay(exact)[0]).abs().max()
    assert 0 < error < 0.1
    uniforms = np.random.default_rng(0).random((300, 12), np.float32)
    same = sample_stepwise(rounded, grammar, uniforms) == sample_stepwise(exact, grammar, uniforms)
    assert same.all(axis=1).mean() > 0.9


def test_mixed_precision_lets_torch_choose_an_lstm_kernel_that_the_processor_has():
    agent, grammar = set_up(precision=True)
    given = []
    agent.lstm.register_forward_pre_hook(lambda _, arguments: given.append(arguments[0].dtype))
    Transcript.of(grammar, ROWS[:2], agent.device).replay(agent)
    assert given == [torch.bfloat16]


def test_first_epoch_losses_as_worked_out_on_paper():
    # An untrained agent chooses uniformly among 4, then 7, then 7 legal tokens of `slack * slack`.
    metrics, _ = update(*set_up(trained=False), ROWS[[0, 0, 0]], [3, 2, 1], ROWS[:1], epochs=1)
    assert metrics["policy_loss"] == pytest.approx(-0.5) and metrics["kl"] == metrics["clip_fraction"] == 0
    assert metrics["entropy_loss"] == pytest.approx(-0.05 * (np.log(4) + (0.9 + 0.81) * np.log(7)), rel=1e-5)
    assert metrics["replay_loss"] == pytest.approx(np.log(4 * 7 * 7), rel=1e-5)


def test_clipping_caps_the_gain():
    metrics, _ = update(*set_up(trained=False), ROWS[:2], [1, 0], ROWS[:0], epochs=40, entropy_weight=0)
    assert metrics["policy_loss"] == pytest.approx(-1.2 / 2) and metrics["clip_fraction"] >= 0.5


def test_replay_teaches_without_ratios_and_skips_what_the_masks_forbid():
    metrics, change = update(*set_up(trained=False), ROWS[:1], [1], ROWS[1:], epochs=5, entropy_weight=0)
    assert metrics["policy_loss"] == 0 and change[1] > 0 and metrics["replay_loss"] < 10


def test_children_are_whole_formulas_that_fit():
    agent, grammar = set_up(trained=False)
    rng = np.random.default_rng(0)
    parents = sample(agent, grammar, 50, rng)
    children = genetic.breed(VOCABULARY, parents[:40], parents[40:], 3000, rng)
    formulas = {VOCABULARY.decode(row) for row in children}
    assert all(parse(str(formula)) == formula and formula.features for formula in formulas)
    assert len(formulas) > 1000 and lengths(children).max() == 12

import numpy as np
import pytest

from dso_branch import parse
from dso_branch.data.samples import Samples
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search.descriptors import Descriptors
from dso_branch.search.ensemble.fused import FusedEnsemble
from dso_branch.search.ensemble.interface import GRADES
from dso_branch.search.language import feature_cost
from dso_branch.search.practice import Practice, Trial
from dso_branch.search.sampling import Transcript
from dso_branch.search.search import Search
from dso_branch.search.surrogate import Surrogate
from dso_branch.settings.loading import load_settings
from tests.support.planted import NAMES, PLANTED, planted, searched


def two_nodes():
    first, second = [[0, 1], [1, 0], [0.5, 0.5]], [[1, 0.25], [0, 1], [0.5, 0]]
    return Samples.from_nodes(("slack", "ps_up"), [(np.float32(node), np.full(3, np.nan)) for node in (first, second)])


def test_habits_worked_out_on_paper():
    descriptors = Descriptors(two_nodes(), ("slack", "ps_up"), [parse("2 * ps_up"), parse("slack + ps_up * ps_up")])
    # The second imitator scales to 1, 1, 0 and to 1, 8/9, 0. `slack` picks the second candidate, and then the first.
    vote = ((0 + 1) / 2 + (0.25 + 1) / 2) / 2
    assert descriptors.of([parse("slack")])[0] == pytest.approx([1, 0.125, vote, feature_cost(["slack"]) / 1000])
    formulas = [*map(parse, ("slack", "slack * 2", "ps_up", "0.5 - slack"))]
    assert (
        descriptors.distinct(formulas, 9) == [formulas[0], formulas[2]]
        and descriptors.distinct(formulas, 1) == formulas[:1]
    )


def test_the_ensembles_grade_falls_in_step_with_the_cost_of_the_descriptors():
    descriptors = Descriptors(two_nodes(), ("slack", "ps_up"), [parse("ps_up")])
    formulas = [*map(parse, ("slack", "ps_up", "slack * ps_up"))]
    vocabulary = Vocabulary.of(formulas)
    nodes, reward = descriptors.labelled(np.array([-3.0, 0, 0, 0.6]))
    ensemble = FusedEnsemble(nodes)
    grades = ensemble.totals(vocabulary, vocabulary.encode(formulas)).grades / (2 * GRADES)
    assert grades == pytest.approx([1, 0, 0.75], abs=1e-4)
    # A whole grade is a cost of 3, so a millisecond, which costs 0.6, is a fifth of one.
    assert 1000 * reward.cost_penalty == pytest.approx(0.2)


def test_the_model_finds_known_costs_whatever_each_instance_takes():
    rng = np.random.default_rng(0)
    descriptors, weights = rng.random((30, 6)), np.array([0.8, -0.5, 0, 0, -0.3, 0])
    fields = [rng.choice(29, 5, replace=False) for _ in range(200)]  # the last formula never solves
    cases = [(rows, descriptors[rows] @ weights + rng.normal(0, 0.2, 5) + rng.normal(0, 5)) for rows in fields]
    model = Surrogate(descriptors, cases)
    errors = model.costs - descriptors @ weights
    assert np.abs(errors - errors.mean()).max() < 0.1
    spreads = [np.std([each.draw(rng) for _ in range(50)], axis=0) for each in (model, Surrogate(descriptors, []))]
    assert (spreads[0] < spreads[1]).all()


def test_noisy_solves_lead_to_what_imitation_cannot_find():
    first, second, *others = (name for name in NAMES if name not in PLANTED)
    language = {"language.features": [*parse(PLANTED).features, first, second, *others[:4]]}
    search, _ = searched(language, {"search.iterations": 10})
    nodes, unseen, rng = planted(3, 100), planted(4), np.random.default_rng(0)
    practice = Practice(search, nodes, imitators := [entry.formula for entry in search.finalists.ranked[:3]])
    # What pays in these simulated solves has no part in the labels.
    worth, ensemble = unseen.column(first) * unseen.column(second), FusedEnsemble(unseen)

    def costs(formulas):
        vocabulary = Vocabulary.of(formulas)
        return -2 * worth[unseen.offsets[:-1] + ensemble.picks(vocabulary, vocabulary.encode(formulas))].mean(axis=1)

    for case in range(16):
        field = practice.propose(case / 16)
        has_new = not set(field) <= set(practice.tried)
        assert (has_new or case > 3) and not (has_new and case > 12)
        practice.record(field, costs([trial.formula for trial in field]) + rng.normal(0, 0.2, len(field)))
    found, imitator, ideal = costs([practice.proven[0].formula, imitators[0], parse(f"{first} * {second}")])
    assert (imitator - found) / (imitator - ideal) > 0.7


def test_successive_halving_gives_the_further_cases_to_the_best_third():
    search, _ = searched({"search.iterations": 2})
    formulas = [Trial(parse(name)) for name in NAMES[:9]]
    practice = Practice(search, planted(3, 100), [formulas[0].formula])
    for _ in range(2):
        practice.record(formulas, np.arange(9) / 10)
    field = practice.propose(0.1)
    assert {*field} & {*formulas} == {*formulas[:3]} and len(field) > 3


@pytest.mark.parametrize("better", [1, 3])
def test_it_finds_out_whether_a_shortlist_pays_and_proposes_new_formulas_accordingly(better):
    search, _ = searched({"search.iterations": 2})
    practice, rng = Practice(search, planted(3, 100), [parse(PLANTED)], lengths=(1, 3)), np.random.default_rng(0)
    for _ in range(6):
        field = practice.propose(0.1)
        practice.record(field, rng.normal([0.4 * (trial.shortlist != better) for trial in field], 0.1))
    new = practice.propose(0.1)[-2:]
    assert {trial.shortlist for trial in (practice.proven[0], *new)} == {better}


def test_the_agent_learns_from_what_the_solves_return():
    search, _ = searched({"search.iterations": 1})
    loop, quick, slow = search.loop, parse(f"{NAMES[0]} * {NAMES[1]}"), parse(f"{NAMES[2]} + {NAMES[3]}")

    def odds():
        rows = loop.vocabulary.encode([quick, slow], loop.grammar.max_length)
        first, second = Transcript.of(loop.grammar, rows, loop.agent.device).replay(loop.agent)[0].tolist()
        return first - second

    before = odds()
    for _ in range(5):
        loop.reinforce({quick: 0.3, slow: -0.2, parse("0.123 * slack"): 9.0})  # the last is not of its language
    assert odds() > before + 0.3


def test_a_search_for_a_shortlist_finds_what_is_right_among_its_first_few_and_never_first():
    """`trap` ranks two poor candidates first and then the best. `half` names the best at half of the nodes only."""
    rng, nodes = np.random.default_rng(0), []
    for number in range(200):
        labels, trap = np.r_[1, np.full(11, 0.01)], np.r_[0.8, 1, 0.9, rng.random(9) / 2]
        half, order = np.r_[number % 2, 0.1 + 0.8 * rng.random(11)], rng.permutation(12)
        nodes.append((np.float32([trap, half]).T[order], labels[order]))
    samples = Samples.from_nodes(("slack", "age"), nodes).scaled()
    language = {"language.operators": ["add"], "language.constants": [], "language.max_length": 3}
    search = Search(samples, samples, load_settings(None, language, {"search.iterations": 2, "agent.batch_size": 64}))
    list(search.run())
    assert "age" in search.finalists.ranked[0].formula.features
    assert search.for_shortlist(samples, samples, 3).features == ("slack",)

"""The memory in real solves. Optima are held against SCIP without it, and features against plain sums."""

import io
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pyscipopt
import pytest

import dso_branch
from dso_branch.evaluation.solving import Case, solve_all
from dso_branch.instances.reading.files import read_model
from dso_branch.instances.sources import FileInstance
from dso_branch.solver import integers, scip
from dso_branch.solver.extractor import Extractor
from dso_branch.solver.features.catalogue import PAST
from dso_branch.solver.memory import hints, subproblems
from dso_branch.solver.memory.recalling import agreement, recall
from dso_branch.solver.memory.solves import MOST_SOLVES, Memory, past_of
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.plugins.watching import Watcher
from dso_branch.solver.rule import HINTS, Rule, parse
from dso_branch.solver.rule_files import load_rule
from tests.support.series import LEAN, day, remembered, saved, write_days

ALL = tuple(HINTS)


@pytest.fixture(scope="module")
def memory():
    return remembered(range(1, 6))


def solved(model, memory=None, used=ALL, formula=None, **parameters):
    model.setParams({name.replace("_", "/"): value for name, value in parameters.items()})
    handle = branching_rule.attach(model, Rule(formula and parse(formula), parameters=LEAN, hints=used, memory=memory))
    model.optimize()
    return handle


def optimum(model):
    solved(model)
    assert model.getStatus() == "optimal"
    return pytest.approx(model.getObjVal())


def falsified(memory, values, costs=None):
    changed = (
        replace(past, values=values(past.values), pseudocosts=past.pseudocosts if costs is None else costs(past))
        for past in memory.solves
    )
    return Memory.of(changed)


WRONG = {
    "inverted": lambda memory: falsified(memory, lambda values: 1 - values),
    "all ones": lambda memory: falsified(memory, np.ones_like, lambda past: 0 * past.pseudocosts),
    "out of bounds": lambda memory: falsified(memory, lambda v: 1e30 * (v - 0.5), lambda p: 1e30 + p.pseudocosts),
    "shuffled": lambda memory: falsified(memory, np.random.default_rng(0).permutation),
    "of another series": lambda memory: remembered([1, 2], seed=5),
    "of a larger model": lambda memory: remembered([1], sites=13),
    "right": lambda memory: memory,
}


@pytest.mark.parametrize("kind", WRONG)
def test_no_memory_changes_the_optimum(memory, kind, caplog):
    wrong = WRONG[kind](memory)
    for number, used in ((7, ALL), (8, ("starts",)), (9, ("subproblem",))):
        handle = solved(model := day(number), wrong, used, "past_score + past_distance * slack")
        assert model.getStatus() == "optimal" and model.getObjVal() == optimum(day(number))
        assert handle.memory.matched == 12 * 25 and model.checkSol(model.getBestSol(), original=True)
    assert "memory" not in caplog.text


def test_no_start_is_repaired_where_a_sub_problem_reaches_the_gap(memory, monkeypatch):
    repairs, repair = [], subproblems.solve_with_costs
    monkeypatch.setattr(subproblems, "solve_with_costs", lambda *given: repairs.append(repair(*given)))
    for used, is_repaired in ((("starts",), True), (("starts", "subproblem"), False)):
        repairs.clear()
        handle = solved(model := day(7), memory, used, limits_gap=0.1)
        assert model.getGap() <= 0.1 and handle.memory.solutions
        assert any(status != "timelimit" for status in repairs) == is_repaired


def random_model(seed):
    """General integers, a maximum, an offset, and equations from which presolving aggregates and negates."""
    rng, model = np.random.default_rng(seed), pyscipopt.Model()
    model.hideOutput()
    x = [model.addVar(f"n[{j}]", "I", -2, 3, float(rng.integers(5, 40))) for j in range(14)]
    pairs = [model.addVar(f"b[{j}]", "B", obj=float(rng.integers(-9, 9))) for j in range(4)]
    model.addCons(pairs[0] + pairs[1] == 1)
    model.addCons(x[0] + x[1] == 1)
    for _ in range(5):
        model.addCons(pyscipopt.quicksum(int(rng.integers(1, 30)) * each for each in x + pairs) <= rng.integers(60))
    model.addObjoffset(1000)
    model.setMaximize()
    return model


def test_general_integers_and_aggregated_variables_keep_their_optimum():
    solves = []
    for seed in range(12):
        handle = solved(model := random_model(seed), Memory.of(solves))
        assert model.getObjVal() == optimum(random_model(seed))
        assert handle.memory.matched == 18 * bool(seed)
        solves.append(past_of(model, "", ""))


@pytest.mark.parametrize("build", [day, random_model])
def test_a_start_is_there_before_the_first_lp(build):
    solved(first := build(3))
    handle = solved(again := build(3), Memory.of([past_of(first, "", "")]), ("starts",), limits_bestsol=1)
    assert again.getObjVal() == pytest.approx(first.getObjVal()) and again.getNTotalNodes() == 0
    assert handle.memory.solutions == 1 and handle.memory.seconds > 0


def without_other_heuristics(model, memory, used):
    model.setParams({"limits/totalnodes": 1, "branching/pscost/priority": 100_000})
    rule = Rule(parameters=LEAN | {"heuristics": "off"}, safeguard=None, hints=used, memory=memory)
    handle = branching_rule.attach(model, rule)
    model.optimize()
    return handle.memory


def test_the_subproblem_finds_a_good_solution_at_the_root(memory):
    assert without_other_heuristics(plain := day(9), memory, ()).solutions == 0 == plain.getNSols()
    assert without_other_heuristics(model := day(9), memory, ("subproblem",)).solutions
    assert model.getObjVal() <= 1.01 * optimum(day(9)).expected


def test_a_start_that_has_become_infeasible_is_repaired(memory):
    latest, model = memory.solves[-1], day(5)
    used = [
        each
        for each, value in zip(sorted(model.getVars(), key=lambda v: v.getIndex()), latest.values, strict=False)
        if value
    ]
    model.addCons(pyscipopt.quicksum(used) <= len(used) - 1)
    assert without_other_heuristics(model, Memory.of([latest]), ("starts",)).solutions


def routes(closed=(), general=False):
    """Each of 30 demands takes one of four routes, which cost 10, 11, 12 and 13."""
    model = pyscipopt.Model()
    model.hideOutput()
    for demand in range(30):
        takes = [model.addVar(f"takes[{demand},{k}]", "B", ub=(demand, k) not in closed, obj=10 + k) for k in range(4)]
        model.addCons(pyscipopt.quicksum(takes) == 1)
    if general:
        model.addVar("other", obj=1)
    return model


@pytest.mark.parametrize("general", [False, True])
def test_a_repair_changes_only_what_it_must_and_that_most_cheaply(general):
    """Yesterday all took the third route. Today it is closed to two, and to one of those the first is too."""
    solved(first := routes([(demand, k) for demand in range(30) for k in (0, 1)], general))
    memory, model = Memory.of([past_of(first, "", "")]), routes([(0, 2), (1, 2), (1, 0)], general)
    solved(model, memory, ("starts",), limits_bestsol=1)
    assert model.getObjVal() == 28 * 12 + 10 + 11 and model.getNTotalNodes() == 0
    assert memory.solves[0].objective == 30 * 12


def test_a_model_may_live_until_python_shuts_down(tmp_path, memory, python):
    folder = saved(tmp_path / "run", Rule(hints=ALL, memory=memory))
    model = write_days(tmp_path, [6]) / "day6.mps"
    program = f"""
import dso_branch, pyscipopt
from dso_branch.solver.memory import subproblems
subproblems.kept = lambda: model
model = pyscipopt.Model()
model.hideOutput()
model.readProblem({str(model)!r})
dso_branch.attach(model, {str(folder)!r})
model.optimize()
"""
    done = python("-c", program)
    assert (done.returncode, done.stderr) == (0, "")


def test_new_and_vanished_variables_are_ordinary():
    earlier = remembered([1, 2], skip=(0,))
    use = without_other_heuristics(model := day(3, skip=(5, 6)), earlier, ("starts",))
    assert (use.variables, use.matched) == (10 * 25, 9 * 25) and use.solutions and model.getNSols()


def test_a_user_who_switches_heuristics_off_gets_no_solutions_from_it(memory):
    (model := day(6)).setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
    use = solved(model, memory).memory
    assert use.solutions == 0 < use.pseudocosts


@pytest.mark.parametrize("before", [True, False], ids=["before attach", "after it"])
@pytest.mark.parametrize(
    "choose",
    [
        lambda model: model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.FAST),
        lambda model: model.setEmphasis(pyscipopt.SCIP_PARAMEMPHASIS.EASYCIP),
    ],
    ids=["fast", "easycip"],
)
def test_a_user_who_chooses_fast_heuristics_still_does(memory, choose, before):
    model = day(6)
    if before:
        choose(model)
    handle = branching_rule.attach(model, Rule(hints=ALL, memory=memory))
    if not before:
        choose(model)
    model.setParam("limits/totalnodes", 1)
    model.optimize()
    assert handle.memory.solutions


def test_all_hints_together_get_a_tenth_of_the_users_time_limit(memory, monkeypatch):
    def limits_of_sub_scips(users_limit, raced=False):
        """With the time that each took."""
        found, call = [], scip.call_in_solve

        def noting(name, solver, *more):
            call(name, solver, *more)
            if name == "solve":
                found.append(((sub := scip.borrowed(solver)).getParam("limits/time"), sub.getSolvingTime()))

        handle = branching_rule.attach(model := day(6), Rule(hints=ALL, memory=memory))
        model.setParams({"limits/time": 1e6 if raced else users_limit, "limits/totalnodes": 1})
        if raced:
            branching_rule.safeguard_of(handle).assume(users_limit)
        with monkeypatch.context() as patched:
            patched.setattr(scip, "call_in_solve", noting)
            model.optimize()
        return found

    for raced in (False, True):
        limits, seconds = np.array(limits_of_sub_scips(5000, raced)).T
        assert len(limits) > 2 and limits[0] > 400 and (limits + np.cumsum(seconds) - seconds <= 500).all()
    assert not limits_of_sub_scips(0, raced=True)


def test_carried_pseudocosts_do_not_pile_up_over_restarts(memory):
    def most_observations(model):
        count = scip.function("getVarPseudocostCount")
        return max(count(scip.address(model), each.ptr(), way) for each in model.getVars(True) for way in (0, 1))

    class Restarter(pyscipopt.Branchrule):
        def branchexeclp(self, allowaddcons):
            seen.append(most_observations(self.model))
            self.model.restartSolve() if len(seen) < 4 else self.model.interruptSolve()
            return {"result": pyscipopt.SCIP_RESULT.DIDNOTRUN}

    seen, model = [], day(6)
    model.includeBranchrule(Restarter(), "restarter", "", 10**7, -1, 1.0)
    carried = {"heuristics": "off", "separating": "off", "branching/mostinf/priority": 100_000}
    branching_rule.attach(model, Rule(parameters=carried, safeguard=None, hints=("pseudocosts",), memory=memory))
    model.optimize()
    assert seen == [4] * 4


def test_it_stops_at_the_users_gap_and_time_limit(memory):
    solved(model := day(6), memory, limits_gap=0.2)
    assert model.getStatus() == "gaplimit" and model.getGap() <= 0.2
    solved(model := day(6), memory, limits_time=0)
    assert model.getStatus() == "timelimit"


def test_a_second_solve_of_a_changed_model_uses_it_again(memory):
    handle = solved(model := day(6), memory)
    model.freeTransform()
    model.addVar("new", "B", obj=-1)
    model.optimize()
    assert (handle.memory.variables, handle.memory.matched) == (301, 300)
    assert model.getObjVal() + 1 == optimum(day(6)) and pickle.loads(pickle.dumps(handle)).memory == handle.memory


def test_a_failure_of_the_memory_does_not_cost_the_solve(memory, monkeypatch, caplog):
    monkeypatch.setattr(subproblems, "solve", lambda *_: np.empty(2**60))
    solved(model := day(6), memory)
    assert model.getObjVal() == optimum(day(6)) and "goes on without the memory" in caplog.text


class AtFirstBranching(Watcher):
    def __init__(self, look):
        self.look = look

    def visit(self):
        self.found = self.look(self.model)
        self.model.interruptSolve()


def by_name(memory, field):
    model = day(1)
    names = [each.name for each in sorted(model.getVars(), key=lambda v: v.getIndex()) if each.vtype() == "BINARY"]
    found = {name: [] for name in names}
    for past in memory.solves:
        pairs = enumerate(past.values) if field == "values" else zip(past.branched, past.pseudocosts.T, strict=True)
        for place, value in pairs:
            found[names[place]].append(value)
    return found


def mean_cost(pairs, way):
    known = [pair[way] for pair in pairs if not np.isnan(pair[way])]
    return sum(known) / len(known) if known else None


def test_pseudocosts_are_those_of_the_solve_and_are_carried_over(memory):
    def costs(model):
        solver, get = scip.address(model), scip.function("getVarPseudocost")
        return {v.name: [get(solver, v.ptr(), way) for way in (0, 1)] for v in model.getVars()}

    solved(first := day(1))
    own, stored = costs(first), by_name(Memory.of([past_of(first, "", "")]), "pseudocosts")
    assert sum(map(len, stored.values())) > 5
    for name, way in ((name, way) for name in stored for way in (0, 1) if mean_cost(stored[name], way) is not None):
        assert stored[name][0][way] == pytest.approx(own[name][way], 1e-6)

    branching_rule.attach(
        model := day(6),
        Rule(None, parameters=LEAN | {"heuristics": "off"}, safeguard=None, hints=("pseudocosts",), memory=memory),
    )
    (watcher := AtFirstBranching(costs)).solve(model)
    for name, pairs in by_name(memory, "pseudocosts").items():
        for way in (way for way in (0, 1) if mean_cost(pairs, way) is not None):
            assert watcher.found[name][way] == pytest.approx(mean_cost(pairs, way), 1e-5, 2e-4)  # SCIP adds 1e-4


@pytest.mark.parametrize("has_memory", [True, False])
def test_the_features_are_plain_sums_over_the_remembered_solves(memory, has_memory):
    def features(model):
        variables, rows = extractor.extract(scip.address(model))
        known = {each.ptr(): each for each in model.getVars(transformed=True)}
        return [(known[at].name[2:], known[at].getLPSol(), row) for at, row in zip(variables, rows, strict=True)]

    model, extractor = day(6), Extractor(PAST, "pseudo")
    branching_rule.attach(model, Rule(parameters=LEAN | {"presolving": "off"}, memory=memory if has_memory else None))
    (watcher := AtFirstBranching(features)).solve(model)
    values, costs = by_name(memory, "values"), by_name(memory, "pseudocosts")
    usual = [
        np.mean([c for c in (mean_cost(pairs, way) for pairs in costs.values()) if c is not None]) for way in (0, 1)
    ]
    for name, x, row in watcher.found:
        down, up = (usual[way] if (own := mean_cost(costs[name], way)) is None else own for way in (0, 1))
        mean, f = np.mean(values[name]), x - np.floor(x + 1e-6)
        plain = np.array([mean, abs(x - mean), np.std(values[name]), down, up, f * down * (1 - f) * up])
        assert row == pytest.approx(plain * has_memory, 1e-4, 1e-4)
    assert (np.ptp([row for _, _, row in watcher.found], axis=0) > 0).tolist() == [has_memory] * 6


def test_the_fixings_worked_out_on_paper():
    support, costs = np.array([1, 1, 1, 1, 1, 1, 1, 0.75]), np.array([5, 1, 0, 2, 3, 4, 6, 9.0])
    fixed = [sorted(hints.fixings(support, costs, *width)) for width in ((0, False), (1, False), (1, True), (9, True))]
    assert fixed == [[0, 1, 2, 3, 4, 5, 6], [0, 2, 3, 4, 5, 6], [0, 3, 4, 5, 6], [0, 4, 5, 6]]
    assert sorted(hints.fixings(np.array([1, 0.4, 0.6, 0, 0, 0]), np.ones(6), 0, False)) == [0, 2]


def test_a_model_is_never_in_its_own_memory(tmp_path):
    instance = FileInstance(write_days(tmp_path, [3]) / "day3.mps")
    solved(model := instance.load())
    case = Case(instance, 0, {"limits/bestsol": 1}, 60)
    first = [
        solve_all(case, [Rule(hints=("starts",), memory=Memory.of([past_of(model, "", own)]))])[0].outcome.objective
        for own in ("another", instance.sha256)
    ]
    assert first[0] == pytest.approx(model.getObjVal()) and first[1] > 1.05 * first[0]


def test_names_match_as_the_user_wrote_them_and_numbers_by_their_order(tmp_path):
    def names(*own):
        model = pyscipopt.Model()
        model.setObjective(pyscipopt.quicksum(model.addVar(name, "B") for name in own))
        return model

    def recalled(earlier, now):
        past = replace(remembered([1], sites=3, customers=3).solves[0], branched=np.empty(0, int))
        past = replace(past, names=integers.originals(scip.address(earlier))[1], values=np.arange(3))
        return np.nan_to_num(recall([past], integers.originals(scip.address(now))[1]).values[0], nan=-1).tolist()

    assert recalled(names("a", "b", "c"), names("c", "new", "a")) == [2, -1, 0]
    assert recalled(names("x2", "x3", "x4"), names("x1", "x2", "x3")) == [0, 1, 2]
    assert recalled(names("x1", "x2", "x3"), names("x1", "x2", "x3", "x4")) == [0, 1, 2, -1]
    assert recalled(names("a", "b", "c"), names("d", "e", "f")) == [-1, -1, -1]
    (path := tmp_path / "a.lp").write_text(
        "Minimize\n obj: x[1] + y[é] + z\nSubject To\n c: z >= 0\nBinary\n x[1] y[é] z\nEnd\n", "utf-8"
    )
    assert recalled(read_model(path), names("z", "y[é]", "x[1]")) == [2, 1, 0]


def test_it_keeps_only_the_last_solves_and_knows_unrelated_ones(memory):
    many = Memory.of(replace(memory.solves[0], model=str(number)) for number in range(100))
    assert [past.model for past in many.solves] == [*map(str, range(100 - MOST_SOLVES, 100))]
    assert agreement(many.solves) == 1 and agreement(memory.solves) > 0.6
    assert abs(agreement(WRONG["shuffled"](memory).solves)) < 0.1
    halves = [replace(memory.solves[0], values=np.resize(row, 300)) for row in ([1, 1, 0, 0], [1, 0, 0, 0])]
    assert agreement(halves) == pytest.approx((0.75 - 0.5) / (1 - 0.5))


def rewritten(data, name, array):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(new := io.BytesIO(), "w") as out:
        np.save(own := io.BytesIO(), array)
        for each in old.namelist():
            out.writestr(each, own.getvalue() if each == f"{name}.npy" else old.read(each))
    return new.getvalue()


def as_text(document):
    return np.frombuffer(json.dumps(document).encode(), np.uint8)


DAMAGE = {
    "missing": None,
    "empty": lambda data: b"",
    "cut off": lambda data: data[: len(data) // 2],
    "a flipped byte": lambda data: data[:200] + bytes([data[200] ^ 255]) + data[201:],
    "a pickle": lambda data: pickle.dumps([1]),
    "a pickle inside": lambda data: rewritten(data, "values0", np.array([None] * 300)),
    "too few values": lambda data: rewritten(data, "values0", np.zeros(7)),
    "text for values": lambda data: rewritten(data, "values0", np.array(["a"] * 300)),
    "infinite values": lambda data: rewritten(data, "values0", np.full(300, np.inf)),
    "newer": lambda data: rewritten(data, "about", as_text({"format": "dso-branch memory", "version": 99})),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_missing_or_damaged_memory_gives_a_notice_and_the_solve_goes_on(memory, kind, tmp_path, caplog):
    path = saved(tmp_path, Rule(parse("past_mean + slack"), parameters=LEAN, hints=ALL, memory=memory)) / "memory.npz"
    path.write_bytes(DAMAGE[kind](memory.data)) if DAMAGE[kind] else path.unlink()
    handle = dso_branch.attach(model := day(6), tmp_path)
    model.optimize()
    assert handle.memory is None and handle.calls and model.getObjVal() == optimum(day(6))
    assert "memory.npz" in caplog.text and caplog.text.count("The rule goes without") == 1


def test_attach_and_solve_use_a_runs_memory_and_say_what_it_gave(memory, tmp_path, cli, caplog):
    run = saved(tmp_path / "run", Rule(parameters=LEAN, hints=ALL, memory=memory))
    for given in (run, run / "rule.json"):
        handle = dso_branch.attach(model := day(6), given)
        model.optimize()
        assert handle.memory.solutions and "knew 300 of 300" in repr(handle) and "memory" not in caplog.text
    dso_branch.attach(model := random_model(0), run)
    model.optimize()
    assert "knows few of this model's variables" in caplog.text
    path = write_days(tmp_path, [6]) / "day6.mps"
    assert json.loads(cli("solve", path, "--rule", run, "--json")[1])["memory"]["matched"] == 300
    assert "memory      knew 300 of 300" in cli("solve", path, "--rule", run)[1]


@pytest.mark.parametrize("form", ["c", "set", "python", "sympy"])
def test_an_export_is_the_same_with_any_memory_and_says_what_it_lacks(memory, tmp_path, caplog, form):
    rule = Rule(parse("past_mean * slack"), parameters=LEAN, hints=("starts",))
    runs = [saved(tmp_path / str(at), replace(rule, memory=own)) for at, own in enumerate((memory, Memory.of([])))]
    assert (
        len({dso_branch.export(run, form) for run in runs})
        == 1
        == len({(run / "rule.json").read_text() for run in runs})
    )
    assert "lacks earlier solutions as starts, and the past_* features" in caplog.text
    assert load_rule(runs[0]).key != load_rule(runs[1]).key


@pytest.mark.parametrize("given", ["starts", ["start"], [["starts"]], {"starts": True}])
def test_unknown_hints_are_refused(given):
    with pytest.raises(dso_branch.UserError, match="List some of starts, subproblem, pseudocosts"):
        Rule.from_definition({"formula": None, "hints": given})

import json
from dataclasses import replace

import pyscipopt
import pytest

import dso_branch
from dso_branch import UserError
from dso_branch.evaluation.solving import Case, solve_all
from dso_branch.instances.reading.files import read_model
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.solver import parameters, presets
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.solver.rule_files import load_rule
from tests.support import models
from tests.support.models import market_split
from tests.support.rules import rule_of

LEAN = rule_of("frac_product", parameters={"heuristics": "off", "separating": "off", "presolving/maxrestarts": 0})
ROUNDING, GOMORY = "heuristics/rounding/freq", "separating/gomory/freq"
AUCTION = GeneratedInstance("cauctions", {"items": 50, "bids": 200}, 0, "unseen", 0)


def guarded(rule=LEAN, **known):
    return replace(rule, safeguard=Safeguard(**known))


def quick_auction():
    model = AUCTION.load()
    model.setParam("separating/maxroundsroot", 1)
    return model


def seen_at_branchings(model, handle, nodes, late_from=None):
    """With `late_from`, the clock jumps past a fifth of the time limit at that branching."""
    seen = []

    def visit(model):
        seen.append((model.getParam(ROUNDING) > 0, model.getParam(GOMORY) > 0, handle.fell_back, handle.calls))
        if len(seen) == late_from:
            branching_rule.safeguard_of(handle).assume(1000.0, -300.0)

    models.Watcher(model, visit).solve(nodes)
    return seen


def test_heuristics_run_until_there_is_an_incumbent():
    with_one, without = quick_auction(), market_split()
    assert {each[:3] for each in seen_at_branchings(with_one, branching_rule.attach(with_one, LEAN), 9)} == {
        (False, False, None)
    }
    assert {each[:3] for each in seen_at_branchings(without, branching_rule.attach(without, LEAN), 9)} == {
        (True, False, None)
    }


def test_with_no_solution_in_time_the_defaults_take_over_and_scip_restarts():
    handle = branching_rule.attach(model := market_split(), LEAN)
    seen = seen_at_branchings(model, handle, 20, late_from=5)
    assert seen[4] == (True, False, None, 4) and set(seen[5:]) == {(True, True, "no_solution", 5)}
    assert model.getNTotalNodes() > model.getNNodes() and "fell back: no_solution" in repr(handle)


@pytest.mark.parametrize(("tuned_at", "back"), [(None, True), (20.0, True), (1000.0, False)])
def test_with_an_incumbent_only_heuristics_come_back_unless_raced_at_that_limit(tuned_at, back):
    handle = branching_rule.attach(model := quick_auction(), guarded(tuned_time_limit=tuned_at))
    seen = seen_at_branchings(model, handle, 12, late_from=2)
    assert seen[-1][:3] == (back, False, "time_limit" if back else None) and seen[-1][3] > 2


def test_a_root_that_takes_the_whole_limit_still_leaves_as_good_a_solution_as_the_defaults():
    class SlowRoot(pyscipopt.Eventhdlr):
        def eventinit(self):
            self.model.catchEvent(pyscipopt.SCIP_EVENTTYPE.FIRSTLPSOLVED, self)

        def eventexec(self, event):
            self.model.setParam("limits/time", 0)

    def best(rule):
        model = GeneratedInstance("setcover", {"rows": 200, "columns": 200}, 0, "unseen", 0).load()
        model.includeEventhdlr(SlowRoot(), "slow root", "")
        branching_rule.attach(model, rule)
        model.optimize()
        assert model.getStatus() == "timelimit"
        return model.getPrimalbound()

    assert best(LEAN) == best(Rule()) < best(replace(LEAN, safeguard=None)) == 1e20


@pytest.mark.parametrize("section", presets.PRESETS)
@pytest.mark.parametrize("level", presets.LEVELS)
def test_too_much_work_ends_in_the_defaults_and_the_right_optimum(section, level):
    path, optimum = models.miplib("lseu")
    rule = rule_of("sol_frac", parameters={"separating": "off", section: level, "conflict/enable": False})
    handle = branching_rule.attach(model := read_model(path), guarded(rule, max_work=300.0))
    model.optimize()
    assert handle.fell_back == "work" and model.getObjVal() == pytest.approx(optimum)
    assert not parameters.changed_in(model).keys() & presets.expanded(rule.parameters).keys()


def test_the_work_allowed_grows_with_the_size_and_the_next_solve_starts_afresh():
    def solved(**known):
        handle = branching_rule.attach(model := quick_auction(), guarded(max_work=200.0, **known))
        model.optimize()
        return model, handle

    assert solved(variables=(50, 50))[1].fell_back is None
    model, handle = solved(variables=(100, 200))
    assert handle.fell_back == "work"
    model.freeTransform()
    assert (model.getParam(ROUNDING), model.getParam(GOMORY)) == (-1, -1)
    model.setParam("limits/nodes", 0)
    model.optimize()
    assert handle.fell_back is None


@pytest.mark.parametrize("after", [False, True])
def test_it_never_undoes_what_the_user_has_set(after):
    model = market_split()
    handle = branching_rule.attach(model, LEAN) if after else None
    model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
    model.setParam(GOMORY, 7)
    seen = seen_at_branchings(model, handle or branching_rule.attach(model, LEAN), 9, late_from=2)
    assert not any(each[0] for each in seen) and seen[-1][2] == "no_solution" and model.getParam(GOMORY) == 7


def test_a_race_times_it_as_the_user_runs_it_and_by_the_users_limit_alone():
    case, rule = Case(AUCTION, 0, {"separating/maxroundsroot": 1}, 600), guarded(max_work=200.0)
    handle = branching_rule.attach(model := quick_auction(), rule)
    model.optimize()
    forked, plain = (each.outcome for each in solve_all(case, [rule, rule.without_formula]))
    assert (forked.fell_back, forked.nodes, forked.rule_calls) == ("work", model.getNTotalNodes(), handle.calls)
    assert plain.fell_back == "work"
    short = replace(case, users_limit=1e-9)
    assert solve_all(short, [LEAN])[0].outcome.fell_back and not solve_all(case, [LEAN])[0].outcome.fell_back


@pytest.mark.parametrize(
    ("sizes", "words"), [((20, 90), "far larger"), ((500, 600), "far smaller"), ((100, 100), None)]
)
def test_a_model_far_outside_the_known_sizes_gets_one_notice(tmp_path, caplog, sizes, words):
    guarded(variables=sizes).noting(advice="use it").save(tmp_path / "rule.json")
    (tmp_path / "model.lp").write_text(AUCTION.text())
    for _ in range(2):
        (model := pyscipopt.Model()).hideOutput()
        dso_branch.attach(model, tmp_path)
        model.readProblem(str(tmp_path / "model.lp"))
        model.presolve()
    assert [words in message for message in caplog.messages] == [True] * bool(words)


def test_it_is_stored_with_the_rule_and_can_be_switched_off(tmp_path):
    for rule in (LEAN, guarded(variables=(3, 4), max_work=9.0), replace(LEAN, safeguard=None)):
        rule.save(path := tmp_path / "rule.json")
        assert load_rule(path) == rule
    for bad, cause in (({"max_work": -1}, "max_work cannot be -1"), ("yes", "safeguard cannot be 'yes'")):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"safeguard": bad}))
        with pytest.raises(UserError, match=cause):
            load_rule(path)
    guarded(max_work=1.0).save(path)
    handle = dso_branch.attach(model := quick_auction(), path, safeguard=False)
    model.optimize()
    assert handle.calls and handle.fell_back is None


@pytest.mark.parametrize(
    "carried",
    [
        {"misc/usesymmetry": 0},
        {"lp/pricing": "q", "lp/scaling": 2, "lp/resolvealgorithm": "d", "constraints/logicor/propfreq": -1},
        {"nodeselection/dfs/stdpriority": 10**6, "nodeselection/childsel": "u", "propagating/maxrounds": 0},
        {"branching/collectancpscost": True, "branching/treemodel/enable": True},
        {"branching/relpscost/dynamiclookahead": True, "branching/relpscost/filtercandssym": True},
        {"branching/inference/priority": 10**5},
        presets.emphasis("feasibility"),
    ],
)
def test_it_falls_back_from_any_kind_of_parameter_on_a_symmetric_model(carried, capfd):
    path, optimum = models.miplib("stein27")
    model = read_model(path)
    model.setParams({"separating/maxroundsroot": 1, "branching/relpscost/initcand": 1})
    handle = branching_rule.attach(model, guarded(Rule(parameters=presets.checked(carried)), max_work=600.0))
    model.optimize()
    assert (handle.fell_back, model.getObjVal()) == ("work", pytest.approx(optimum))
    assert model.getNTotalNodes() > model.getNNodes() and "ERROR" not in capfd.readouterr().err

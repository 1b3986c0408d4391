import json

import pytest

from dso_branch import parse
from dso_branch.evaluation import stored_solves
from dso_branch.evaluation.comparison import Comparison
from dso_branch.evaluation.roles import BASELINES, DEFAULT, Entrant, Role
from dso_branch.evaluation.solving import Case
from dso_branch.instances.sources import FileInstance, GeneratedInstance
from dso_branch.solver.rule import Rule
from dso_branch.workers import open_pool
from tests.support import models
from tests.support.crashes import Crashing
from tests.support.rules import outcome
from tests.support.small_runs import FEW_CUTS

SHAPE = {"items": 40, "bids": 150}
OURS = Entrant("ours", Role.CANDIDATE, Rule(parse("slack * acons_nb1")))


def case(index, seed=0, scip=FEW_CUTS):
    return Case(GeneratedInstance("cauctions", SHAPE, 0, "unseen", index), seed, scip, 60)


def compared(folder, cases, pool=None, limiter=None):
    found = Comparison(folder, [DEFAULT, OURS], cases)
    if pool:
        found.run(pool, limiter)
    return found.rows()


@pytest.fixture(scope="module")
def pool():
    with open_pool(2) as pool:
        yield pool


def test_every_baseline_finds_the_published_optimum_in_its_own_way():
    path, optimum = models.miplib("stein27")
    found = {name: outcome(Case(FileInstance(path), 0, {}, 60), policy) for name, policy in BASELINES.items()}
    root = found.pop("root")
    assert [each.objective for each in found.values()] == pytest.approx([optimum] * 5)
    assert (root.nodes, root.finished, root.strong_iterations) == (1, False, 0)
    assert (
        found["pscost"].fair_nodes == found["pscost"].nodes
        and found["fullstrong"].fair_nodes > found["fullstrong"].nodes
    )
    assert (
        0
        == found["pscost"].strong_iterations
        < found["relpscost-light"].strong_iterations
        < found["relpscost"].strong_iterations
    )


def test_stored_solves_are_reused_only_if_everything_agrees(tmp_path, pool, monkeypatch, caplog):
    rows = compared(tmp_path, [case(0), case(1)], pool)
    assert rows[0].outcomes["ours"].nodes == outcome(case(0), OURS.rule).nodes
    assert compared(tmp_path, [case(0), case(1), case(2), case(0, seed=3), case(0, scip={})]) == rows

    victim = sorted((tmp_path / "solves").iterdir())[0]
    victim.write_text("{")
    kept = compared(tmp_path, [case(0), case(1)])
    assert len(kept) == 1 and victim.name in caplog.text and kept[0] in compared(tmp_path, [case(0), case(1)], pool)

    monkeypatch.setattr(stored_solves.scip, "version", lambda: "11.0.0")
    assert compared(tmp_path, [case(0)]) == [] and "kept but not reused" in caplog.text


def test_each_case_has_one_limit_for_all_policies_and_what_finished_serves_under_a_longer_one(tmp_path, pool):
    def limits():
        stored = [json.loads(path.read_text()) for path in tmp_path.glob("solves/*")]
        return sorted((each["instance"][-4], each["time_limit"]) for each in stored)

    cases = [case(index) for index in range(5)]
    rows = compared(tmp_path, cases, pool, lambda at, *_: [50, 1e-6, None][at])
    assert [[each.finished for each in row.outcomes.values()] for row in rows] == [[True, True], [False, False]]
    assert limits() == [("0", 50), ("0", 50), ("1", 1e-6), ("1", 1e-6)]
    next(path for path in tmp_path.glob("solves/*") if '"optimal"' in path.read_text()).unlink()
    assert len(compared(tmp_path, cases[:1], pool, lambda *_: 200)) == 1 and limits()[:2] == [("0", 50), ("0", 200)]


class Asleep(Case):
    """SCIP's wall clock is past the limit at once, as on a laptop that was closed."""

    def model(self):
        model = super().model()
        model.setParam("limits/time", 0)
        return model


def test_a_solve_that_ran_out_of_wall_time_alone_is_named_and_repeated(tmp_path, pool, caplog):
    short = case(1, scip={"limits/time": 0})
    rows = compared(tmp_path, [Asleep(**vars(case(0))), short], pool)
    assert {each.status for row in rows for each in row.outcomes.values()} == {"timelimit"}
    assert caplog.text.count("busy or asleep") == 2 and compared(tmp_path, [case(0), short]) == rows[1:]
    assert compared(tmp_path, [case(0)], pool)[0].outcomes["ours"].status == "optimal"


def test_solves_from_two_machines_are_never_paired(tmp_path, pool):
    compared(tmp_path, [case(0)], pool)
    moved = sorted((tmp_path / "solves").iterdir())[0]
    moved.write_text(moved.read_text().replace('"machine": "', '"machine": "another '))
    assert compared(tmp_path, [case(0)]) == []


def test_a_crash_inside_scip_is_retried_then_recorded_and_the_rest_go_on(tmp_path, pool):
    crashing = Case(Crashing("cauctions", SHAPE, 0, "unseen", 7, tmp_path / "count"), 0, FEW_CUTS, 60)
    found = Comparison(tmp_path, [DEFAULT], [crashing, case(0)])
    found.run(pool)
    assert [row.outcomes["relpscost"].status for row in found.rows()] == ["crashed", "optimal"]
    assert (tmp_path / "count").read_text() == "xxx"

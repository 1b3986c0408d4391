"""A user's features in whole jobs, and so in the workers."""

import json
from pathlib import Path

import numpy as np
import pytest

import dso_branch
from dso_branch import UserError
from dso_branch.runtime import own_features
from dso_branch.solver.rule_files import load_rule
from tests.support import models
from tests.support.features import feature_file
from tests.support.small_runs import SEARCH, TINY, TINY_FLAGS, flags_of

ONE_CASE = TINY | {"evaluate.count": 1, "evaluate.baselines": [], "jobs": 1}


def test_from_the_samples_to_the_report_and_the_exports(cli, tmp_path):
    own = ["--features", feature_file(tmp_path)]
    settings = SEARCH | TINY | {"language.features": ["dearest", "slack"], "search.start": ["dearest * slack"]}
    code, out, _ = cli(
        "train",
        "--instance",
        "cauctions",
        "--out",
        "run",
        "--iterations",
        3,
        "--pause-after",
        1,
        *own,
        *flags_of(settings),
    )
    assert code == 0 and f"--resume run --features {own[1]}" in out
    own_features.OWN.clear()
    code, _, err = cli("train", "--resume", "run")
    assert code == 2 and "your own features: dearest. Give --features" in err
    assert cli("train", "--resume", "run", *own)[0] == 0 and "dearest" in load_rule("run").formula.features

    data = dso_branch.load_samples("run", "train")
    for node in data:  # auctions are maximised, so SCIP's costs are negative
        dearest, coefs = (node.x[:, data.feature_names.index(name)] for name in ("dearest", "coefs"))
        np.testing.assert_allclose(dearest, 1 - coefs, atol=1e-5)
    assert cli("test", "run", "--instance", "cauctions", *own)[0] == 0
    tuned = json.loads(
        cli("tune", "dearest * slack", "--instance", "cauctions", "--seconds", 4, "--json", *own, *TINY_FLAGS)[1]
    )
    assert tuned["check"]["policies"][-1]["rule_calls"] and tuned["first_solves"]["solves"]
    assert "Its cost." in dso_branch.report("run").read_text("utf-8") and "Its cost." in cli("features", *own)[1]

    exec(dso_branch.export("dearest * slack", "python"), module := {})
    assert module["choose"]({"dearest": [1, 3, 2], "slack": [0.1, 0.4, 0.5]}) == 1
    with pytest.raises(UserError, match="C cannot call"):
        dso_branch.export("run", "c")


def test_what_an_earlier_definition_gave_is_not_reused(tmp_path):
    def defined(sign):
        @dso_branch.feature
        def mine(model, variables):
            return [sign * variable.getObj() for variable in variables]

        settings = ONE_CASE | {f"collect.{split}_samples": 1 for split in ("train", "valid", "test")}
        result = dso_branch.evaluate(["mine", f"{sign} * coefs"], "cauctions", out=tmp_path / "e", settings=settings)
        _, own, native = (solve["lp_iterations"] for solve in result["solves"])
        assert own == native
        folder = dso_branch.collect("cauctions", samples=tmp_path, settings=settings)["splits"]["train"]["folder"]
        return own, folder, result["solves"][1]["seconds"]

    first, second = defined(1), defined(-1)
    assert first[0] != second[0] and first[1] != second[1] and defined(1) == first


@pytest.mark.parametrize("command", [["collect"], ["evaluate", "mine"], ["solve", "model.lp", "--rule", "mine"]])
def test_a_fault_stops_the_command_with_the_users_traceback(cli, tmp_path, command):
    models.small("cauctions").writeProblem("model.lp", verbose=False)
    instance = ["--instance", "cauctions"] * (command[0] != "solve")
    code, _, err = cli(
        *command, *instance, "--features", feature_file(tmp_path, "return {}['key']"), *flags_of(ONE_CASE)
    )
    assert code == 2 and "own.py\", line 4, in mine\n    return {}['key']" in err and err.endswith("KeyError: 'key'\n")
    assert "dso_branch/" not in err


@pytest.mark.parametrize(
    ("text", "told"),
    [(None, "There is no file"), ("x = 1", "defines no feature"), ("def (", "SyntaxError"), ("\n1 / 0", "line 2")],
)
def test_a_bad_file_is_named(cli, text, told):
    if text:
        Path("own.py").write_text(text)
    code, _, err = cli("features", "--features", "own.py")
    assert code == 2 and told in err and "own.py" in err


def test_a_file_may_import_its_neighbours_and_its_main_part_is_not_run(cli, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "neighbour_of_mine.py").write_text("def cost(variable): return variable.getObj()")
    body = "from neighbour_of_mine import cost\nreturn map(cost, variables)"
    path = feature_file(tmp_path / "code", body)
    path.write_text(path.read_text() + "\nassert __name__ != '__main__'", "utf-8-sig", newline="\r\n")
    out = cli("evaluate", "mine", "--instance", "cauctions", "--json", "--features", path, *flags_of(ONE_CASE))[1]
    assert json.loads(out)["policies"][-1]["rule_calls"]

from pathlib import Path

import pytest

from dso_branch import UserError
from dso_branch.settings.loading import assignment_layer, file_layer, load_settings, save_settings, setting_fields

PAPER = Path(__file__).parents[2] / "settings" / "symb4co.yaml"


def test_the_papers_configuration():
    settings = load_settings("indset", file_layer(PAPER))
    collect, language, agent, search = settings.collect, settings.language, settings.agent, settings.search
    assert (collect.candidates, collect.train_samples, collect.valid_samples, collect.cap) == (
        "pseudo",
        1000,
        400,
        None,
    )
    assert (language.operators, language.max_length) == (["add", "sub", "mul"], 64)
    assert (agent.layers, agent.units, agent.batch_size, agent.top_k, agent.epochs) == (2, 128, 1024, 48, 8)
    assert (agent.learning_rate, search.iterations, search.patience, search.seconds) == (5e-5, 3000, 1000, None)
    assert settings.reward.graded == settings.genetic.generations == 0


def test_later_layers_win_and_folders_keep_scips_defaults(tmp_path):
    flags = assignment_layer(["Agent.Learning_Rate = 5e-5", "scip.limits/gap=0.01", "scip.separating/maxrounds=null"])
    settings = load_settings("setcover", {"agent": {"learning_rate": 1.0, "units": 8}}, flags)
    assert (settings.agent.learning_rate, settings.agent.units) == (5e-5, 8)
    assert settings.scip == {"presolving/maxrestarts": 0, "limits/gap": 0.01}
    assert load_settings(str(tmp_path)).scip == {}


def test_saved_settings_load_again(tmp_path):
    changes = ["language.operators=['+', '/']", "collect.dimensions.nodes=99", "scip.separating/maxrounds=null"]
    settings = load_settings("indset", assignment_layer(changes))
    save_settings(settings, tmp_path / "config.yaml", [settings])
    assert load_settings("indset", file_layer(tmp_path / "config.yaml")).model_dump() == settings.model_dump()


def test_a_saved_config_names_every_setting_but_those_in_which_its_families_differ(tmp_path):
    tables = {"scip", "collect.dimensions", "tune.space"}

    def missing(*families):
        each = [load_settings(family) for family in families]
        save_settings(each[0], tmp_path / "config.yaml", each)
        return setting_fields().keys() - file_layer(tmp_path / "config.yaml").keys() - tables

    assert not missing("indset") and missing("setcover", "cauctions") == {"collect.test_samples"}


def test_a_number_without_a_point_is_a_number_and_a_letter_stays_one():
    given = ["scip.limits/gap=1e-4", "scip.lp/pricing=f", "scip.conflict/enable=off", "language.constants=[1e-3]"]
    settings = load_settings(None, assignment_layer(given))
    assert settings.scip == {"limits/gap": 1e-4, "lp/pricing": "f", "conflict/enable": False}
    assert settings.language.constants == [1e-3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scip:\n  limits/nodes: 1\nseed: 1\nscip:\n  limits/gap: 1\n", "line 4: 'scip' stands twice"),
        ("agent:\n  units: 8\n  Units: 16\n", "line 3: 'Units' stands twice"),
        ("seed:\n" + "- 1\n" * 300_000, "more than 1,048,576 bytes"),
    ],
    ids=range(3),
)
def test_a_file_that_would_lose_a_part_or_take_minutes(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        file_layer(tmp_path / "s.yaml")


def test_choosing_scips_parameters_starts_from_its_defaults_and_keeps_what_is_given():
    settings = load_settings("setcover", {"tune.scip": True, "tune.seconds": 5, "scip.limits/gap": 0.1})
    assert (settings.scip, settings.tune.seconds, settings.rule.max_depth) == ({"limits/gap": 0.1}, 5, -1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    (tmp_path / "s.yaml").write_bytes(
        "agent:\r\n  learning_rate: 5e-5\r\nsearch:\r\n  warm_start: ½€ü".encode(encoding)
    )
    settings = load_settings(None, file_layer(tmp_path / "s.yaml"))
    assert (settings.agent.learning_rate, settings.search.warm_start) == (5e-5, "½€ü")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("agent.unit=8", "Unknown setting 'agent.unit'. Did you mean 'agent.units'"),
        ("iterations=8", "Did you mean 'search.iterations'"),
        ("agent.units=many", "agent.units cannot be 'many'"),
        ("agent.units=yes", "not a switch"),
        ("agent.top_k=5000", "Lower top_k"),
        ("agent.kind=rnn", "'lstm', 'transformer' or 'random'"),
        ("agent.learning_rate=.nan", "cannot be nan"),
        ("language.operators=[add, mull]", "Did you mean 'mul'"),
        ("language.operators=[exp]", "Add a binary operator"),
        ("language.features=[slak]", "Did you mean 'slack'"),
        ("language.min_length=4", "CHANGELOG"),
        ("search.start=[slack +]", "Malformed formula"),
        ("scip.limits/tme=1", "Did you mean 'limits/time'"),
        ("scip.limits/nodes=0.5", "limits/nodes cannot be 0.5"),
        ("scip.limits/time=-5", "limits/time cannot be -5"),
        ("scip.nodeselection/childsel=zz", "childsel cannot be 'zz'"),
        ("scip=3", "is a table"),
        ("seed=" + "x" * 9999, r"cannot be 'x{76}\.\.\.\. "),
        ("seed=" + "9" * 5000, "not valid YAML"),
        ("seed", "has no value"),
        ("seed=[", "not valid YAML"),
        ("seed=!!python/object/apply:os.getpid []", "not valid YAML"),
        ("seed=[&a [1], *a]", "aliases"),
    ],
)
def test_a_mistake_gets_one_line(assignment, message, capfd):
    with pytest.raises(UserError, match=message) as caught:
        load_settings("setcover", assignment_layer([assignment]))
    assert "\n" not in str(caught.value) and capfd.readouterr() == ("", "")

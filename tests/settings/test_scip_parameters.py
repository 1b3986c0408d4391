import pyscipopt
import pytest

from dso_branch import UserError
from dso_branch.settings.loading import file_layer, load_settings, save_settings, scip_layer, space_layer
from dso_branch.solver.parameters import read_settings


def test_a_file_that_scip_wrote_reads_back_with_every_value(tmp_path):
    model = pyscipopt.Model()
    model.setParams(
        {"limits/gap": 5e-5, "lp/pricing": "s", "misc/allowstrongdualreds": False, "limits/nodes": 2**62 + 1}
    )
    model.writeParams(str(tmp_path / "all.set"), onlychanged=False, verbose=False)
    assert read_settings((tmp_path / "all.set").read_text(), "all.set") == pytest.approx(model.getParams())


def test_as_people_write_them(tmp_path):
    text = '# mine\r\nLimits/Gap=5E-5 # tight\r\n\r\nlp/presolving = false fix\r\nvisual/bakfilename = "a #1.txt"\r\n'
    (tmp_path / "my.set").write_bytes(text.encode("utf-16"))
    found = load_settings(None, scip_layer([str(tmp_path / "my.set"), "limits/nodes=1e3"])).scip
    assert found == {"limits/gap": 5e-5, "lp/presolving": False, "visual/bakfilename": "a #1.txt", "limits/nodes": 1000}


@pytest.mark.parametrize("line", ["emphasis: feasibility", "emphasis: heuristics fast", "emphasis: separating off"])
def test_an_emphasis_means_what_it_does_to_scip(tmp_path, line):
    text = f"# für Mai\n{line}\nheuristics/rens/freq = 7\nlimits/gap = 0\nseparating/gomory/freq = 3\n"
    (tmp_path / "my.set").write_bytes(text.encode("cp1252"))
    model = pyscipopt.Model()
    model.readParams(str(tmp_path / "my.set"))
    found = load_settings(None, scip_layer([str(tmp_path / "my.set")])).scip
    assert pyscipopt.Model().getParams() | found == model.getParams() and len(found) > 5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("limits/gapp = 1", "line 2.*'limits/gap'"),
        ("limits/gap 1", "line 2"),
        ("emphasis: speed", "line 2.*speed"),
        ("limits/gap = 0,5", "cannot be '0,5'"),
    ],
)
def test_mistakes(tmp_path, line, message):
    (tmp_path / "my.set").write_text(f"# mine\n{line}\n")
    with pytest.raises(UserError, match=message):
        load_settings(None, scip_layer([str(tmp_path / "my.set")]))


def test_folders_start_from_scips_defaults_and_families_from_the_papers(tmp_path):
    assert load_settings(str(tmp_path)).scip == {}
    assert load_settings(str(tmp_path), scip_layer(["papers"])).scip == load_settings("indset").scip != {}
    bare = load_settings("indset", {"scip.limits/gap": 1}, scip_layer(["default"]))
    save_settings(bare, tmp_path / "config.yaml", [bare])
    assert bare.scip == load_settings("indset", file_layer(tmp_path / "config.yaml")).scip == {}


def test_a_line_at_scips_default_is_no_choice_unless_it_is_fixed_or_typed(tmp_path):
    (model := pyscipopt.Model()).setParam("limits/gap", 0.01)
    model.writeParams(str(path := tmp_path / "full.set"), onlychanged=False, verbose=False)
    assert load_settings("cauctions", scip_layer([str(path)])).scip == {"limits/gap": 0.01}
    path.write_text("conflict/enable = TRUE fix\n")
    kept = {"conflict/enable": True, "separating/maxrounds": -1}
    assert load_settings(None, scip_layer([str(path), "separating/maxrounds=-1"])).scip == kept


def space_of(tmp_path, text, *layers):
    (tmp_path / "space.yaml").write_text(text)
    return load_settings(None, space_layer(tmp_path / "space.yaml"), *layers)


def test_a_space_is_read_in_scips_own_types_and_stored_with_the_run(tmp_path):
    text = "LP/Pricing: [q, 'd']\nheuristics: [off, Fast]\nseparating/minefficacy: [1e-3, 1]\nconflict/enable: FALSE\n"
    settings = space_of(tmp_path, text + "separating/maxcuts:\n  - 2e1\n")
    assert settings.tune.scip and settings.tune.space == {
        "lp/pricing": ["q", "d"],
        "heuristics": ["off", "fast"],
        "separating/minefficacy": [0.001, 1.0],
        "conflict/enable": [False],
        "separating/maxcuts": [20],
    }
    save_settings(settings, tmp_path / "config.yaml", [settings])
    assert load_settings(None, file_layer(tmp_path / "config.yaml")).tune == settings.tune


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lp/pricng: [q]", "lp/pricng.*lp/pricing"),
        ("lp/pricing: [q, z]", "lp/pricing cannot be 'z'"),
        ("lp/pricing: [quick]", "lp/pricing cannot be 'quick'"),
        ("separating/maxcuts: [10, -5]", "separating/maxcuts cannot be -5"),
        ("separating/maxcuts: [0.5]", "separating/maxcuts cannot be 0.5"),
        ("separating/maxcuts: [yes]", "separating/maxcuts cannot be 'True'"),
        ("separating/maxcuts: 10, 20", "separating/maxcuts cannot be '10, 20'"),
        ("separating/maxcuts: [[1]]", "separating/maxcuts cannot be"),
        ("separating/maxcuts:", "separating/maxcuts has no values"),
        ("separating/maxcuts: {}", "separating/maxcuts"),
        ("heuristics: [quick]", "heuristics cannot be 'quick'"),
        *((f"{name}: [0]", f"cannot set {name}") for name in ("limits/gap", "numerics/feastol", "lp/checkprimfeas")),
        ("separating/maxrounds: [1]", "separating/maxrounds is both set with --scip and to be raced"),
        ("- lp/pricing", "holds no candidates"),
        ("", "holds no candidates"),
    ],
)
def test_a_bad_space_is_refused_by_name(tmp_path, text, words):
    with pytest.raises(UserError, match=words):
        space_of(tmp_path, text, {"scip.separating/maxrounds": 0})

import gzip
import json
import lzma
from pathlib import Path

import pytest

from dso_branch import UserError
from dso_branch.instances import files
from dso_branch.instances.files import read_model
from tests.support import models

TEXT = "\\ a comment\nMaximize\n gain: 3 x + 2 y\nSubject To\n room: 2 x + 2 y <= 7\nGeneral\n x y\nEnd\n"


def optimum(path):
    before = path.read_bytes()
    model = read_model(path)
    model.optimize()
    assert path.read_bytes() == before
    return model.getObjVal()


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("Maximize", "MAXIMISE").rstrip().encode(),
        TEXT.replace(" y", " y\xe9").encode("latin-1"),
        gzip.compress(TEXT.encode("utf-8-sig")),
        lzma.compress(TEXT.encode()),
    ],
    ids=range(8),
)
def test_other_ways_of_saving_give_the_same_model(tmp_path, data):
    (tmp_path / "mon modèle").write_bytes(data)
    assert optimum(tmp_path / "mon modèle") == 9


def test_a_file_cut_anywhere_is_refused(tmp_path):
    for length in range(len(TEXT) - 1):
        (tmp_path / "cut.lp").write_text(TEXT[:length])
        with pytest.raises(UserError, match=r"cut\.lp (looks cut off|holds no model)"):
            read_model(tmp_path / "cut.lp")


def test_a_misspelt_sense_does_not_lose_the_objective(tmp_path):
    (tmp_path / "m.lp").write_text(TEXT.replace("Maximize", "Maximze"))
    with pytest.raises(UserError, match="starts with Minimize or Maximize"):
        read_model(tmp_path / "m.lp")


def test_names_with_brackets_come_back_in_the_solution(cli, tmp_path):
    text = TEXT.replace(" x", " x[0,-1]").replace(" y", " y[a][b+c]").replace("room:", "room[1]:").replace("3 x", "1 x")
    (tmp_path / "m.lp").write_text(text.replace("General", " cap: [ y[a][b+c]^2 ] <= 4\nGeneral"))
    result = json.loads(cli("solve", "m.lp", "--json", "--solution", "m.sol")[1])
    assert result["solution"] == pytest.approx({"x[0,-1]": 1, "y[a][b+c]": 2})
    assert sorted((tmp_path / "m.sol").read_text().splitlines()) == ["objective value: 5", "x[0,-1] 1", "y[a][b+c] 2"]


@pytest.mark.parametrize("kind", ["lp", "mps"])
@pytest.mark.parametrize("tool", ["pulp", "pyomo", "ortools", "highs"])
def test_what_modelling_tools_write(tool, kind):
    """written/README.md has the model and its optimum."""
    assert optimum(Path(__file__).parent / "written" / f"{tool}.{kind}") == pytest.approx(
        26.5 if tool == "pulp" else 36.5
    )


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    (tmp_path / "m.lp.gz").write_bytes(gzip.compress(TEXT.encode() * 100))
    with pytest.raises(UserError, match="more than 1,000 bytes"):
        read_model(tmp_path / "m.lp.gz")


@pytest.mark.parametrize(
    "name",
    [
        "clean.lp",
        "clean.mps",
        "crlf.lp",
        "UPPER.LP",
        "accents.lp",
        "bom.lp",
        "utf16.lp",
        "maximise.lp",
        "pulp.mps",
        "bom.mps",
        "brackets.lp",
        "knap.gz",
        "knap.mps.bz2",
    ],
)
def test_the_public_knapsack_however_it_was_saved(name, caplog):
    assert optimum(models.shared("model-files") / name) == 21
    assert ("SENSE comment" in caplog.text) == (name == "pulp.mps")


@pytest.mark.parametrize(
    ("name", "cause"),
    {
        "truncated.lp": "cut off",
        "truncated.mps": "cut off",
        "cut.mps.gz": "cut off",
        "empty.lp": "no model",
        "prose.lp": "no model",
        "lpsolve.lp": "lp_solve.*MPS",
    }.items(),
)
def test_public_files_without_a_usable_model(name, cause, capfd):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_model(models.shared("model-files") / name)
    assert capfd.readouterr() == ("", "")

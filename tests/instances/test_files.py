import bz2
import gzip
import json
import lzma
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dso_branch import UserError
from dso_branch.instances.reading import files
from dso_branch.instances.reading.dialects import user_name
from dso_branch.instances.reading.files import read_model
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


@pytest.mark.parametrize(("line_end", "last"), [(" \t\n", " \t\n"), ("\n", ""), (" \r\n", " ")])
def test_a_cip_file_may_have_blanks_at_its_line_ends_and_lack_the_last_one(tmp_path, line_end, last):
    (tmp_path / "clean.lp").write_text(TEXT)
    read_model(tmp_path / "clean.lp").writeProblem(str(tmp_path / "clean.cip"), verbose=False)
    lines = (tmp_path / "clean.cip").read_text().splitlines()
    (tmp_path / "edited.cip").write_bytes((line_end.join(lines) + last).encode())
    assert optimum(tmp_path / "edited.cip") == 9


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
        "sense-first.mps",
        "comment-in-rows.mps",
        "title.lp",
        "windows-name.lp",
    ],
)
def test_the_public_knapsack_however_it_was_saved(name, caplog):
    assert optimum(models.shared("model-files") / name) == 21
    assert ("SENSE comment" in caplog.text) == bool(caplog.text) == (name == "pulp.mps")


@pytest.mark.parametrize(
    ("name", "cause"),
    {
        "truncated.lp": "cut off",
        "truncated.mps": "cut off",
        "cut.mps.gz": "cut off",
        "empty.lp": "no model",
        "prose.lp": "no model",
        "decimal-comma.mps": "'11,5'",
        "same-name.mps": "column b ",
        "blank-in-names.mps": "blanks",
        "two-objectives.mps": "ranked objectives",
        "lpsolve.lp": "lp_solve.*MPS",
    }.items(),
)
def test_public_files_without_a_usable_model(name, cause, capfd):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_model(models.shared("model-files") / name)
    assert capfd.readouterr() == ("", "")


WRITTEN = sorted((Path(__file__).parent / "written").glob("*.*p*"))
WORDS = [b"", b"\n", b" ", b"-", b"1e999", b"nan", b"[", b"^2", b">=", b"\xff", b"RHS", b"BOUNDS", b"free", b"End"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (" N cost\n Groom\n", "Line 4 of .* is no row"),
        (" N b OBJ\n   _C 2\n L  _C _9551615\n", "Line 3 of .* fields"),
    ],
)
def test_rows_that_scips_reader_does_not_survive(tmp_path, rows, message):
    (tmp_path / "m.mps").write_text(f"NAME m\nROWS\n{rows}ENDATA\n")
    with pytest.raises(UserError, match=message):
        read_model(tmp_path / "m.mps")


def test_a_file_that_makes_scips_reader_crash_is_an_error_and_no_crash(tmp_path):
    (tmp_path / "m.mps").write_text("NAME m\nROWS\n N b OBJ\n   _C 2\n L  _C _9551615\nENDATA\n")
    with pytest.raises(UserError, match=r"reader crashes|cannot read"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(files.Text, "check_lines", lambda self: None)
        read_model(tmp_path / "m.mps")


@settings(max_examples=60)
@given(st.sampled_from(WRITTEN), st.lists(st.tuples(st.integers(0, 999), st.sampled_from(WORDS)), max_size=4))
def test_a_garbled_file_is_a_model_or_a_one_line_error(tmp_path_factory, path, changes):
    words = re.split(rb"(\s+)", path.read_bytes())
    for place, word in changes:
        words[place % len(words)] = word
    (garbled := tmp_path_factory.getbasetemp() / "garbled").write_bytes(b"".join(words))
    try:
        model = read_model(garbled)
    except UserError as error:
        assert "garbled" in str(error) and "\n" not in str(error)
    else:
        assert model.getNVars() > 0


@given(
    st.lists(st.tuples(st.integers(-50, 50), st.integers(0, 9)), min_size=1, max_size=5),
    st.sampled_from(["x{}", "x[{},-1]", "größe_{}"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([bytes, gzip.compress, bz2.compress]),
)
def test_however_a_model_is_saved_its_columns_come_back(columns, pattern, encoding, line_end, pack):
    expected = {pattern.format(number): column for number, column in enumerate(columns)}
    lines = ["Maximise", " ".join(f"{cost:+} {name}" for name, (cost, _) in expected.items()), "Subject To", "Bounds"]
    lines += [*(f" {name} <= {upper}" for name, (_, upper) in expected.items()), "End"]
    model = files.read_bytes(pack(line_end.join(lines).encode(encoding)), "saved")
    assert {user_name(var.name): (var.getObj(), var.getUbOriginal()) for var in model.getVars()} == expected
    assert model.getObjectiveSense() == "maximize"

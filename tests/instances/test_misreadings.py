"""What plain SCIP reads rightly is read, and what it would take for another model is refused or shown."""

import gzip
import hashlib

import pytest

from dso_branch import UserError
from dso_branch.instances.reading.files import content_hash, model_files, read_model
from tests.support import models

LP = "Maximize\n gain: 3 x + 2 y\nSubject To\n room: 2 x + 2 y <= 7\nBounds\n x <= 2\nGeneral\n x y\nEnd\n"
MPS = """NAME plan
OBJSENSE
    MAX
ROWS
 N gain
 L room
COLUMNS
 m 'MARKER' 'INTORG'
 x gain 3 room 2
 y gain 2 room 2
 m 'MARKER' 'INTEND'
RHS
 rhs room 7
BOUNDS
 UP b x 2
 PL b y
ENDATA
"""
FIXED = """NAME          plan
OBJSENSE
    MAX
ROWS
 N  gain
 L  the room
COLUMNS
    item 1    gain                3.   the room            2.
    item 2    gain                2.   $ a comment
    item 2    the room            2.
RHS
    rhs       the room            6.
BOUNDS
 UP b         item 1              2.
ENDATA
"""
"""Each has its optimum, 8, at 2 and 1."""


def read(folder, text, name="m", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return read_model(folder / name)


def optimum(model):
    model.optimize()
    return model.getObjVal()


@pytest.mark.parametrize(
    "text",
    [
        FIXED,
        "Plan for May\nWe max the gain\n\n" + LP,
        "\\* a comment\n of two lines *\\\n" + LP,
        LP.replace("Maximize", "Maximize\\ at 1,5\N{NO-BREAK SPACE}kg"),
        LP.replace(" y", " y(1,2)"),
        LP.replace("<= 7", "<=\n 7e0") + "\\ done\n",
        LP.replace("3 x", "1.5 x + 15e-1 x"),
        "* title\n\n" + MPS.replace("\n", "\n* 1,5\N{NO-BREAK SPACE}kg\n\n"),
        MPS.replace("NAME plan\n", "").replace("ROWS", "NAME plan\nROWS"),
        MPS.replace("NAME plan", "NAME plan\N{EN DASH}May").replace("OBJSENSE\n   ", "OBJSENSE"),
        MPS.replace(" ", "\t"),
        MPS.replace("room 7", "room +.7E+1").replace("PL b y", "UP b y 1e+3"),
    ],
    ids=range(12),
)
def test_ordinary_files_are_read_without_a_word(tmp_path, text, caplog):
    assert optimum(read(tmp_path, text)) == 8 and not caplog.text


@pytest.mark.parametrize(
    ("text", "old", "new", "line", "cause"),
    [
        (MPS, "gain 3", "gain 3,5", 9, "'3,5', of which SCIP reads only the start"),
        (MPS, "room 7", "room 7D1", 13, "'7D1'"),
        (MPS, "room 7", "room 1.000.000", 13, "'1.000.000'"),
        (MPS, "room 7", "room 7 000", 13, "second entry|fields"),
        (MPS, "x 2", "x 2%", 15, "fields"),
        (MPS, "x 2", "x", 15, "fields"),
        (MPS, "room 7", "room \N{MINUS SIGN}7", 13, "minus sign"),
        (MPS, " y gain", " y\N{NO-BREAK SPACE} gain", 10, "no-break space"),
        (MPS, " y gain", " x gain", 10, "column x a second entry"),
        (MPS, " y gain", " y 1 gain", 10, "blanks"),
        (MPS, "gain 3 room 2", "gain 3 room 2 more 1", 9, "fields"),
        (MPS, "N gain", "N gain 2 1 0 0", 5, "ranked objectives"),
        (MPS, "L room", "L room\n G gain", 7, "second row"),
        (MPS, "x 2", "x -2", 15, "x a negative upper bound"),
        (MPS, "PL b y", "UP b y Infinity", 16, "type PL"),
        (FIXED, "6.", "6,5", 12, "'6,5'"),
        (LP, "x <= 2", "x <= 2,5", 6, "'2,5'"),
        (LP, "<= 7", "<= 7 000", 4, "'7 000'"),
        (LP, "3 x", "3\N{NO-BREAK SPACE}x", 2, "no-break space"),
        (LP, "x <= 2", "x <= -2", 6, "x a negative upper bound"),
        (LP, "Subject", "Minimize\n cost: y\nSubject", 3, "second objective"),
        (LP, "<= 7", "<= 7 x\n - y <= 0", 4, "right-hand side"),
    ],
    ids=range(22),
)
def test_a_line_that_would_be_misread_is_refused(tmp_path, text, old, new, line, cause):
    with pytest.raises(UserError, match=f"^Line {line} of .*({cause})"):
        read(tmp_path, text.replace(old, new))


@pytest.mark.parametrize(
    ("text", "old", "new", "words"),
    [
        (MPS, "rhs room", "rhs rom", 'line 13: RHS "rhs" for row "rom" ignored'),
        (MPS, " rhs room", " room", "a field is missing"),
        (MPS, "3 room", "3 rom", 'line 9: Column "x" for row "rom" ignored'),
        (MPS, " L room", " N spare\n L room", '"spare"'),
        (MPS, "room 7", "room 7\n other room 3", "second set of RHS"),
        (MPS, " PL b y\n", "", "such as y"),
        (MPS, "UP b x", "UP b z", "z stands only among the bounds"),
        (LP, " x <= 2", " z <= 2", "z stands only among the bounds"),
        (LP, "General", "Binary", "<x> declared as binary"),
    ],
    ids=range(9),
)
def test_what_is_passed_over_or_a_convention_is_shown(tmp_path, text, old, new, words, caplog, capfd):
    read(tmp_path, text.replace(old, new))
    assert words in caplog.text and capfd.readouterr() == ("", "")


def test_a_comment_does_not_stand_for_the_end_of_a_file(tmp_path):
    with pytest.raises(UserError, match="cut off"):
        read(tmp_path, LP.partition("General")[0] + "\\ the end\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.opb", "* #variable= 2 #constraint= 1\nmin: +8 x1 +9 x2;\n+1 x1 +1 x2 >= 1;\n"),
        ("m.pip", "Maximize\n x^3\nSubject To\n c: x <= 2\nBounds\n 0 <= x <= 5\nEnd\n"),
        ("m.fzn", "var 0..8: x;\nsolve maximize x;\n"),
        ("m.rlp", LP),
    ],
)
def test_scips_other_formats(tmp_path, name, text):
    assert optimum(read(tmp_path, text, name)) == pytest.approx(8)
    (packed := tmp_path / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    assert optimum(read_model(packed)) == pytest.approx(8) and len(model_files(tmp_path)) == 2
    (tmp_path / "m.lp").write_text(LP)
    assert model_files(tmp_path) == [tmp_path / "m.lp"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_names_come_back_and_a_files_hash_is_that_of_its_bytes(tmp_path, encoding):
    text = "\\ 5 €\n" + LP.replace(" y", " Stühle")
    model = read(tmp_path, text, encoding=encoding)
    assert {each.name for each in model.getVars()} == {"x", "Stühle"}
    plain = text.encode("utf-8" if encoding == "utf-16" else encoding)
    assert content_hash(tmp_path / "m") == hashlib.sha256(plain).hexdigest()


def test_real_models_pass_every_check(caplog):
    folders = sorted({path.parent for path in models.shared("series").rglob("*.gz")})
    series = [path for folder in folders for path in model_files(folder)[:1]]
    for path in [*model_files(models.shared("miplib3")), *series]:
        read_model(path)
    assert not caplog.text

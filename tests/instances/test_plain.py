"""A plain file skips every mend and check. So it must be one that would pass them all, unchanged and without a word."""

import random
import re
from pathlib import Path

import pyscipopt
import pytest

from dso_branch.instances.reading import files, plain
from dso_branch.runtime.progress import forget_notices
from dso_branch.solver import scip
from tests.support import dialects, models

WRITTEN = Path(__file__).parent / "written"
WORDS = ["", "\n", "\n ", " ", "\N{NO-BREAK SPACE}", "\0", "\nRANGES\n", "\nBOUNDS\n", "\nbounds\n", "\nsemi\n"]
WORDS += ["-", "+", "-3", "0", "-0", "1,5", "1e", "1.2.3", "1D3", "2x", "<=", ">=", "=", ":", "$", "*", "\\", "[", "é"]
WORDS += ["inf", "-inf", "nan", "free", "end", "bin", "gen", "st", "max", "new"]
WORDS += ["UP", "LO", "MI", "BV", "FX", "N", "RHS", "'MARKER'"]


BARE = {
    ".lp": "min\n x\nst\n x >= 1\nbounds\n x <= 3\n 1 <= idle <= 2\n spare free\ngen\n spare x\nend\n",
    ".mps": "NAME\nROWS\n N c\nCOLUMNS\n m 'MARKER' 'INTORG'\n x c 1\n y c 1\n z c 1\nRHS\nBOUNDS\n UP b x 4\nENDATA\n",
}
"""Each gets a notice."""


def beyond_linear(indicator):
    model = pyscipopt.Model()
    model.hideOutput()
    x, y, on = model.addVar("x", ub=5, obj=-1), model.addVar("y", "I", ub=9, obj=-2), model.addVar("on", "B", obj=-1)
    model.addCons(x + y + on <= 11)
    model.addConsSOS1([x, y], [1, 2])
    model.addConsIndicator(x + y <= 3, on) if indicator else model.addCons(x * x + 2 * x * y + y <= 7)
    return model


def mutated(text, rng):
    parts = re.split(r"(\s+)", text)
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(parts))
        parts[at] = rng.choice([rng.choice(WORDS), rng.choice(parts), parts[at] + rng.choice(WORDS)])
    lines = "".join(parts).split("\n")
    if rng.random() < 0.3:
        lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
    if rng.random() < 0.2:
        lines.insert(at := rng.randrange(len(lines)), lines[at])
    return "\n".join(lines)


def outcome(read, tmp_path, caplog):
    caplog.clear()
    forget_notices()
    try:
        model = read()
    except files.UserError as error:
        return re.sub(r"/\S+", "", str(error))
    model.writeProblem(str(path := tmp_path / "read.cip"), verbose=False)
    scip.free(model)
    return path.read_text().partition("OBJECTIVE")[2].replace("-0\n", "0\n"), [*caplog.messages]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("suffix", [".lp", ".mps"])
def test_whatever_is_plain_reads_as_it_would_with_every_check(suffix, tmp_path, caplog, monkeypatch, tries=4000):
    plain.load_all()
    monkeypatch.setattr(files.forking, "crashes", lambda task: False)  # a crash on a plain file is to fail this test
    rng, path = random.Random(suffix), tmp_path / f"model{suffix}"
    texts = [each.read_text() for each in sorted(WRITTEN.glob(f"*{suffix}"))]
    for write in [*dialects.WRITERS.values()] * 3:
        write(dialects.random_model(rng, dialects.PLAIN), path, rng)
        texts.append(path.read_text())
    for indicator in (False, True):
        beyond_linear(indicator).writeProblem(str(path), verbose=False)
        texts += [path.read_text()] * 5
    texts.append(BARE[suffix])
    found = [
        text for text in (mutated(rng.choice(texts), rng) for _ in range(tries)) if plain.for_scip(text.encode(), "")
    ]
    assert 0.02 * tries < len(found) < 0.5 * tries
    for text in found:
        quick = outcome(lambda text=text: files._read(text.encode(), "model", {}, False), tmp_path, caplog)
        if "non-binary bounds" in str(quick):  # SCIP says so itself, and more exactly than the check of negative bounds
            continue
        assert quick == outcome(lambda text=text: files._read_mended(text, "model", False), tmp_path, caplog), text


@pytest.mark.parametrize(
    "name", ["highs.lp", "highs.mps", "pyomo.lp", "pyomo.mps", "pulp.lp", "pulp.mps", "ortools.mps"]
)
@pytest.mark.parametrize(
    "saved", [lambda text: text.encode(), lambda text: text.replace("\n", "\r\n").encode("utf-16")]
)
def test_what_the_usual_tools_write_is_plain(name, saved):
    assert plain.for_scip(saved((WRITTEN / name).read_text()), "")[0] == name.partition(".")[2]


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_so_is_what_scip_writes(suffix, tmp_path):
    for model in (models.small("facilities"), beyond_linear(False), beyond_linear(True)):
        model.writeProblem(str(path := tmp_path / f"model.{suffix}"), verbose=False)
        assert plain.for_scip(path.read_bytes(), ""), path.read_text()


@pytest.mark.parametrize(
    ("suffix", "words"), [(".lp", "idle stands only among"), (".mps", "2 integer columns without bounds, such as y.")]
)
def test_a_plain_file_keeps_its_notice(suffix, words):
    (notice,) = plain.for_scip(BARE[suffix].encode(), "model")[2]
    assert words in notice


def test_a_file_with_more_names_than_expected_is_plain_and_whole(tmp_path):
    names = [f"v{number:x}" for number in range(30_000)]
    (path := tmp_path / "dense.lp").write_text(f"min\n {'+'.join(names)}\nst\n v0 + {names[-1]} >= 1\nend\n")
    assert plain.for_scip(path.read_bytes(), "") and files.read_model(path).getNVars() == len(names)

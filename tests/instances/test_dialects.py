"""Whoever wrote a file, it gives the optimum that HiGHS finds on the model, or a refusal that names the cause."""

import gzip
import pickle
import random
import re

import pyomo.environ as pyo
import pytest

from dso_branch import UserError
from dso_branch.instances.gathering import gather_files
from dso_branch.instances.reading.dialects import user_name
from dso_branch.instances.reading.files import read_model
from dso_branch.instances.sources import FileInstance
from tests.support import dialects, models

MODELS = 21


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
@pytest.mark.parametrize("writer", dialects.WRITERS)
def test_random_models(tmp_path, writer, suffix):
    refused = 0
    for seed in range(MODELS):
        rng, path = random.Random(f"{writer}{suffix}{seed}"), tmp_path / f"{seed}{suffix}"
        odd = [[], dialects.KEYWORDS, dialects.BRACKETS][seed % 3]
        model = dialects.random_model(rng, dialects.PLAIN + odd)
        dialects.WRITERS[writer](model, path, rng)
        try:
            read = read_model(path)
        except UserError as error:
            named = re.search(r"has (?:a variable named )?(\w+), .*(keyword|reserved)", str(error))
            assert named and named[1] in {each.name for each in model.variables} & {*odd}, path.read_text()
            refused += 1
            continue
        if writer in dialects.STYLES:
            assert {each.name for each in model.variables} <= {user_name(each.name) for each in read.getVars()}
        read.optimize()
        assert read.getStatus() == "optimal", path.read_text()
        assert read.getObjVal() == pytest.approx(dialects.optimum(model), abs=1e-3), path.read_text()
    assert refused <= MODELS // 5


@pytest.mark.parametrize(
    ("name", "optimum"),
    {
        **dict.fromkeys(["user-cuts.lp", "exponent-side.lp", "nested-brackets.lp", "title.mps"], 24),
        **dict.fromkeys(["dollar-comment.mps", "dollar-name.mps", "indent-4.mps", "indent-6.mps"], 24),
        **{"constant-first.lp": 124, "glpk-offset.lp": 124, "lazy-level.lp": 21, "name-end.lp": 35},
        **{"no-bound-set.mps": 23, "qsection.mps": -23},
    }.items(),
)
def test_files_as_people_save_them(name, optimum):
    (model := read_model(models.shared("model-files") / name)).optimize()
    assert model.getObjVal() == pytest.approx(optimum, abs=1e-4)


LP = "Minimize\n cost: 3 x + 4 end\nSubject To\n c: x + end >= 2\n{}End\n"
MPS = "NAME m\nROWS\n N cost\n G c\nCOLUMNS\n x cost 1 c 1\n y cost 1 c 1\nRHS\n r c 2\n{}ENDATA\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LP.format("General Constraints\n g: x = MAX ( end , 2 )\n"), "Line 5 .* General Constraints"),
        (LP.format("Partial Integers\n x >= 1\n"), "Line 5 .* Partial Integers"),
        (LP.format("Generals\nbin\n").replace("end", "bin"), "Line 6 .* bin, which may be"),
        (LP.format("").replace("end", "inf"), "variable named inf"),
        (LP.partition("Subject")[0], "cut off"),
        (MPS.format("QSECTION c\n x x 2\n"), "QSECTION for the row c"),
        (MPS.format("QSECTION cost\n x y 1\n y x 1\n"), "both triangles"),
        (LP.format("Bounds\n x <= 9\nSemicont\n x\n"), "Line 7 .* 'Semicont' where a section"),
        (LP.format("Bounds\n x free\nWhole Numbers\n x\n"), "Line 7 .* 'Whole Numbers' where a section"),
        (LP.format("Bounds\nLimits\n -1 <= x <= 9\n"), "Line 6 .* 'Limits' where a section"),
        (LP.format("Bonds\n x <= 9\n"), "Line 5 .* 'Bonds' where a section"),
        (LP.format("").replace("Subject To", "Constraints"), "Line 3 .* 'Constraints' where a section"),
        (LP.format("General\n x\nBinarys\n x\n"), "Binarys"),
        (MPS.format("BONDS\n UP b x 1\n"), "Line 10 .* 'BONDS' where a section"),
    ],
    ids=range(14),
)
def test_what_scip_lacks_or_solvers_disagree_on_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "m").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_model(tmp_path / "m")


def optimum_of(text, folder):
    (folder / "m").write_text(text)
    (model := read_model(folder / "m")).optimize()
    return model.getObjVal()


@pytest.mark.parametrize("header", ["Semi-continuous", "Semicontinuous", "semi continuous", "SEMIS"])
def test_a_semi_continuous_variable_may_be_zero(tmp_path, header):
    assert optimum_of(LP.format(f"Bounds\n 5 <= x <= 9\n{header}\n x\n"), tmp_path) == 8


@pytest.mark.parametrize(
    ("row", "optimum"),
    [
        ("r: 5 <= x + end <= 9", 15),
        ("r: -9 <= 2 x - end <= 1", 7),
        ("r: 1 >= 2 x - end >= -9", 7),
        ("r: -inf <= 2 x - end <= 1", 7),
        ("r:\n 3 <= x\n + end <=\n +inf", 9),
        ("-9 <= 2 x - end <= 1\n 4 <= x + end <= 5", 5 + 28 / 3),
        ("r: 0 <=  <= 5\n s:  >= -1", 6),
    ],
    ids=range(7),
)
def test_a_row_may_have_two_sides_or_no_terms(tmp_path, row, optimum):
    assert optimum_of(LP.format(f" {row}\n"), tmp_path) == pytest.approx(optimum)
    with pytest.raises(UserError, match=f"Line {7 + row.count(chr(10))} .* '1,5'"):
        optimum_of(LP.format(f" {row}\nBounds\n x <= 1,5\n"), tmp_path)


@pytest.mark.parametrize(
    ("other", "bounds"),
    [("y", " BV x 1\n"), ("y", " BV x\n"), ("y", " BV b x\n"), ("1", " BV x 1.0\n"), ("1", " BV b 1\n UP x 1.5\n")],
)
def test_a_bound_may_have_a_value_and_no_set_and_a_column_may_be_named_1(tmp_path, other, bounds):
    assert optimum_of(MPS.format(f"BOUNDS\n{bounds}").replace(" y cost 1", f" {other} cost 2"), tmp_path) == 3


def test_words_alone_on_a_line_may_be_terms_bounds_and_names(tmp_path):
    rows = "Minimize\n x\n + 2\n y +\n z\nSubject To\n y\n + z >= 1\n d\n : x\n >= 2\n x\n >= 1\n"
    assert optimum_of(rows + "Bounds\n x free\n y\n <= 4\nGeneral\n x\n y\nEnd\n", tmp_path) == 3


@pytest.mark.parametrize("packed", [False, True])
def test_an_nl_file_keeps_the_names_beside_it_also_when_it_is_gathered_or_sent(tmp_path, packed):
    model = pyo.ConcreteModel()
    model.take = pyo.Var(["a", "b"], domain=pyo.Binary)
    model.fits = pyo.Constraint(expr=model.take["a"] + model.take["b"] <= 1)
    model.worth = pyo.Objective(expr=-model.take["a"] - 2 * model.take["b"])
    model.write(str(path := tmp_path / "day.nl"), io_options={"symbolic_solver_labels": True})
    if packed:
        (tmp_path / "day.nl.gz").write_bytes(gzip.compress(path.read_bytes()))
        path = tmp_path / "day.nl.gz"
    gathered = gather_files([path], tmp_path / "home") / path.name
    for read in (read_model(path), read_model(gathered), pickle.loads(pickle.dumps(FileInstance(path))).load()):
        assert {each.name for each in (*read.getVars(), *read.getConss())} == {"take[a]", "take[b]", "fits"}

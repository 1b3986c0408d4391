"""Whoever wrote a file, it gives the optimum that HiGHS finds on the model, or a refusal that names the cause."""

import random
import re

import pytest

from dso_branch import UserError
from dso_branch.instances.dialects import user_name
from dso_branch.instances.files import read_model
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
    ],
    ids=range(7),
)
def test_what_scip_lacks_or_solvers_disagree_on_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "m").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_model(tmp_path / "m")

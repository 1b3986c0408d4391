"""A program must behave with each part of a rule as with plain PySCIPOpt. A new part needs one row in `PARTS`."""

import ctypes
import gc
import logging
import os
import re
import weakref
from functools import cache
from pathlib import Path

import pytest

import dso_branch
from dso_branch.runs import recorded
from dso_branch.runtime import forking
from dso_branch.runtime.progress import log
from dso_branch.solver.memory.solves import Memory, past_of
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import HINTS, Rule, Safeguard, parse
from tests.support.hosts import HOSTS, cargo
from tests.support.series import LEAN

pytestmark = pytest.mark.skipif(not forking.CAN_FORK, reason="each host needs a process of its own")

FORMULA, PARAMETERS = parse("frac_product + past_mean"), LEAN | {"conflict/enable": False}
IMPATIENT = Safeguard(variables=(900, 1000), max_work=150.0)
PARTS = {
    "formula": (Rule(parse("frac_product")), lambda handle: handle.calls),
    "parameters": (Rule(parameters=PARAMETERS), lambda handle: True),
    "starts": (Rule(hints=("starts",)), lambda handle: handle.memory.solutions),
    "subproblem": (Rule(hints=("subproblem",)), lambda handle: handle.memory.solutions),
    "pseudocosts": (Rule(hints=("pseudocosts",)), lambda handle: handle.memory.pseudocosts),
    "safeguard": (Rule(parse("slack"), parameters=PARAMETERS, safeguard=IMPATIENT), lambda handle: handle.fell_back),
    "recording": (Rule(), lambda handle: True),
    "all": (
        Rule(FORMULA, parameters=PARAMETERS, safeguard=IMPATIENT, hints=(*HINTS,)),
        lambda handle: handle.fell_back,
    ),
}
"""Each with a sign that it has acted."""
RECORDING = ("recording", "all")


@cache
def memory():
    solves = []
    for day in range(4):
        (model := cargo(day)).optimize()
        solves.append(past_of(model, f"day{day}", f"hash{day}"))
    return Memory.of(solves)


def folder_of(part, home):
    (folder := home / part).mkdir()
    if part in PARTS:
        PARTS[part][0].noting(advice="use it").save(folder / "rule.json")
        memory().save(folder / "memory.npz")
    return folder


def observed(program, folder):
    """In a process of its own. None if that crashes."""
    models, handles = [], []

    def attach(model):
        models.append(weakref.ref(model))
        if folder.name in PARTS:
            handles.append(weakref.ref(dso_branch.attach(model, folder, record=folder.name in RECORDING)))

    def run():
        os.chdir(folder)
        logging.disable(logging.NOTSET)
        log.handlers, log.propagate = [logging.FileHandler("notices")], False
        for descriptor in (1, 2):
            os.dup2(os.open(f"output{descriptor}", os.O_WRONLY | os.O_CREAT), descriptor)
        gc.freeze()
        gc.disable()
        try:
            found = {"result": program(attach)}
        except BaseException as error:
            found = {"exception": repr(error)}
        found["freed at once"] = [model() is None for model in models]
        found["rule outlives its model"] = any(h() and m() is None for m, h in zip(models, handles, strict=False))
        gc.collect()
        found["freed in the end"] = not any(each() for each in (*models, *handles))
        ctypes.pythonapi.fflush(None)
        return found | {"output": [re.sub(r"\d", "", Path(f"output{at}").read_text()) for at in (1, 2)]}

    return forking.apart(run)


@pytest.mark.parametrize("part", PARTS)
def test_each_part_acts_on_the_hosts_model(part, tmp_path):
    handle = dso_branch.attach(model := cargo(), folder_of(part, tmp_path))
    model.optimize()
    assert PARTS[part][1](handle)


@pytest.mark.parametrize("name", HOSTS)
def test_the_host_sees_no_difference(name, tmp_path):
    branching_rule.load_all()
    program, solves = HOSTS[name]
    plain = observed(program, folder_of("plain", tmp_path))
    assert plain and ("exception" in plain) == ("error" in name), plain
    found = {part: observed(program, folder_of(part, tmp_path)) for part in PARTS}
    assert {part: own for part, own in found.items() if own != plain} == {}, plain
    notices = {part: (tmp_path / part / "notices").read_text() for part in PARTS}
    assert not any("failed" in text or "not recorded" in text for text in notices.values()), [*notices.values()]
    assert [len([*recorded.read(tmp_path / part)]) for part in RECORDING] == [solves] * len(RECORDING)

"""Coverage-guided fuzzing of what reads users' text. It needs `pip install atheris`.

    python scripts/fuzz.py formula -max_total_time=120
    python scripts/fuzz.py model -max_total_time=120

Further flags are libFuzzer's. Coverage is that of our Python code: SCIP's own readers run, but are not instrumented.
"""

import logging
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["dso_branch.formula", "dso_branch.instances"]):
    from dso_branch import UserError
    from dso_branch.instances.reading.files import read_model
    from dso_branch.solver.rule import parse

MODELS = Path(__file__).parents[1] / "tests" / "instances" / "written"
FORMULAS = ["slack * (ps_product + 0.1)", "-min(age, 1e-3) / sqrt(slack) ^ 2", "exp(log(age)) ** -.5 - max(+2, age)"]


def formula(data: bytes) -> None:
    try:
        found = parse(data.decode(errors="replace"))
    except UserError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert parse(str(found)) == found


def model(data: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file, suppress(UserError):
        Path(file.name).write_bytes(data)
        read_model(Path(file.name)).free()


if __name__ == "__main__":
    logging.disable()
    # A crash of the process that reads first is how such a file is found out, and no finding.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGSEGV, signal.SIG_DFL))
    target = {"formula": formula, "model": model}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, text in enumerate(FORMULAS if target is formula else ()):
            Path(corpus, str(number)).write_text(text)
        for path in MODELS.glob("*.*p*") if target is model else ():
            shutil.copy(path, corpus)
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], target)
        atheris.Fuzz()

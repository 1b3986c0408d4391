"""Runs the commands of examples/Dockerfile in a fresh environment, and solves there. It builds no image.

The solves have no folder that they may write to, but for the temporary one of `solve` and the run that they record in.
"""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODEL = "Maximize\n 5 x + 4 y\nSubject To\n 6 x + 4 y <= 24\n x + 2 y <= 6\nGeneral\n x y\nEnd\n"
ATTACH = """
import dso_branch, pyscipopt, sys, tempfile
tempfile.tempdir = "."
model = pyscipopt.Model()
model.readProblem("model.lp")
dso_branch.attach(model, "cauctions-fast")
model.optimize()
assert round(model.getObjVal()) == 20 and "numba" not in sys.modules
"""


_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE = 24, 1
"""With this capability a child of root could write to read-only files. For other users the call fails harmlessly."""
drop_override = partial(ctypes.CDLL(None).prctl, _PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, 0, 0, 0)


def check(image: Path, data: Path) -> None:
    venv.create(image / "env", with_pip=True)
    names = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "PYTHON", "XDG_"))}
    names["PATH"] = f"{image / 'env' / 'bin'}{os.pathsep}{names['PATH']}"
    (source := image / "source").mkdir()
    for word, rest in re.findall(r"^(COPY|RUN) (.*)", (ROOT / "examples" / "Dockerfile").read_text(), re.M):
        if word == "RUN":
            subprocess.run(rest, shell=True, check=True, cwd=source, env=names, stdout=subprocess.DEVNULL)
        for name in rest.split()[:-1] if word == "COPY" else ():
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, source)
    shutil.rmtree(source)
    (image / "model.lp").write_text(MODEL)
    for path in (image, *(path for path in image.rglob("*") if not path.is_symlink())):
        path.chmod(0o555)

    def run(*words: str | Path, code: int = 0) -> str:
        options = {"cwd": image, "env": names | {"HOME": str(image)}, "preexec_fn": drop_override, "text": True}
        done = subprocess.run(words, capture_output=True, check=False, **options)
        assert done.returncode == code and "Compiling" not in done.stderr, done.stderr
        return done.stderr if code else done.stdout

    assert "Permission" in run("python", "-c", "open('probe', 'w')", code=1)
    run("python", "-c", ATTACH)
    for rule in ("general", "indset-fast"):
        assert json.loads(run("dso-branch", "solve", "model.lp", "--rule", rule, "--json"))["objective"] == 20
    shutil.copytree(ROOT / "tests" / "stored" / "version-2" / "run", data / "run")
    run("dso-branch", "solve", "model.lp", "--rule", data / "run", "--record")
    assert json.loads(run("dso-branch", "status", data / "run", "--json"))["runs"][0]["records"] == 1
    assert "needs torch" in run("dso-branch", "train", "--instance", ".", code=2)
    assert "pip install ." in run("dso-branch", "report", data / "run", code=2)
    size = sum(path.stat().st_size for path in image.rglob("*") if path.is_file() and not path.is_symlink())
    print(f"The install for solving works, read-only, with Python {sys.version[:4]}. It takes {size / 1e6:.0f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        check(Path(one), Path(other))

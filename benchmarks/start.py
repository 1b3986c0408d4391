"""The start of a solve, on a model that takes no time: `python -m benchmarks.start [FOLDER]`.

FOLDER has another version's `dso_branch`, which is timed in turn with this one. Linux only.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table

MODEL = "Maximize\n 5 x + 4 y\nSubject To\n 6 x + 4 y <= 24\n x + 2 y <= 6\nGeneral\n x y\nEnd\n"
BARE = '{"format": "dso-branch rule", "version": 2, "formula": null, "parameters": {"heuristics": "fast"}}'
READ = "import pyscipopt; model = pyscipopt.Model(); model.readProblem('model.lp')"
SOLVE = ["-m", "dso_branch", "solve", "model.lp", "--rule"]
ATTACH = ["-c", f"{READ}; import dso_branch; dso_branch.attach(model, 'cauctions-fast'); model.optimize()"]
REPEATS = 7


def measured(arguments: list[str], package: Path, folder: str) -> tuple[float, float]:
    """Processor seconds, and the most memory in MB. Python's own bytecode is cached, as after `pip install`."""
    names = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    names |= {"PYTHONPATH": str(package), "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
    names["NUMBA_CACHE_DIR"] = f"{folder}/native"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%U %S %M", "-o", "used", sys.executable, *arguments], cwd=folder, env=names, **quiet
    )
    done.check_returncode()
    user, system, kilobytes = map(float, Path(folder, "used").read_text().split())
    return user + system, kilobytes / 1000


if __name__ == "__main__":
    packages = [Path(__file__).parents[1], *(Path(each).resolve() for each in sys.argv[1:])]
    warm = {
        "plain PySCIPOpt": ["-c", f"{READ}; model.optimize()"],
        "attach": ATTACH,
        "solve": [*SOLVE, "cauctions-fast"],
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.lp").write_text(MODEL)
        Path(folder, "bare.json").write_text(BARE)
        for package in packages:
            measured([*SOLVE, "bare.json"], package, folder)
        for name, rule in {"without a formula": "bare.json", "with one": "cauctions-fast"}.items():
            shutil.rmtree(Path(folder, "native"))
            rows.append([f"first solve, {name}", *(measured([*SOLVE, rule], each, folder) for each in packages)])
        for name, arguments in warm.items():
            turns = [[measured(arguments, each, folder) for each in packages] for _ in range(REPEATS)]
            rows.append(
                [name, *([*map(statistics.median, zip(*own, strict=True))] for own in zip(*turns, strict=True))]
            )
    print_table(
        ["", *map(str, packages)], [[name, *(f"{s:.2f} s, {mb:.0f} MB" for s, mb in own)] for name, *own in rows]
    )

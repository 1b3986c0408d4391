"""Holds the lookup of SCIP's functions to PySCIPOpt's real wheels for each system. Nothing in them is run."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import lief

from dso_branch.solver import scip

PLATFORMS = ("win_amd64", "macosx_15_0_arm64", "macosx_15_0_x86_64", "manylinux_2_28_aarch64", "manylinux_2_28_x86_64")


def exports(library: Path) -> set[str]:
    """Mach-O puts an underscore before each name."""
    binary = lief.parse(library)
    prefix = "_" if library.suffix == ".dylib" else ""
    return {str(function.name).removeprefix(prefix) for function in binary.exported_functions}


def missing_on(platform: str) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        download = [
            "download",
            "--quiet",
            "--no-deps",
            "--only-binary",
            ":all:",
            "--platform",
            platform,
            "--dest",
            name,
        ]
        subprocess.run([sys.executable, "-m", "pip", *download, "pyscipopt"], check=True)
        (wheel,) = Path(name).glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(name)
        (extension,) = (path for path in Path(name).glob("pyscipopt/scip.*") if path.suffix in (".so", ".pyd"))
        library = scip.library_beside(extension)
        missing = sorted(scip.PROTOTYPES.keys() - exports(library))
        print(f"{wheel.name}: {library.relative_to(name)} lacks {len(missing)} of {len(scip.PROTOTYPES)}", *missing)
    return missing


if __name__ == "__main__":
    sys.exit(any(list(map(missing_on, PLATFORMS))))

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from dso_branch.cli import main
from dso_branch.runtime import own_features
from dso_branch.runtime.progress import forget_notices, log

# As the command does, and before a test imports torch: beside other tests, its spinning threads would stall a search.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

if find_spec("hypothesis"):  # the conda environment has none
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=200, database=None)
    settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def fresh_notices():
    forget_notices()


@pytest.fixture(autouse=True)
def no_features_are_left():
    yield
    own_features.OWN.clear()
    own_features.FILES.clear()


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Runs a command in this process, and gives its exit code, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def python(tmp_path):
    """Runs this interpreter with arguments, in an empty folder."""

    def run(*arguments, timeout=500):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=timeout, check=False)

    return run

import pytest


@pytest.fixture
def as_where_stored(monkeypatch):
    """Solves are reused only on their own machine, and solves and samples only under their own version of SCIP."""
    monkeypatch.setattr("platform.node", lambda: "fixture")
    monkeypatch.setattr("dso_branch.solver.scip.version", lambda: "10.0.2")

import pytest

from tests.support.small_runs import SEARCH, collected


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    root = tmp_path_factory.mktemp("samples")
    collected(root, SEARCH)
    return root

import pytest

from tests.legacy.making import make_tree


@pytest.fixture
def root(tmp_path):
    """Two hosts of two devices. Alias 2 has ranks 0 and 1, and alias 1 has ranks 2 and 3."""
    return make_tree(tmp_path / "作业 [1]")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new/out"

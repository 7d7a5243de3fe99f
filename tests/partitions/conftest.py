from importlib.resources import files

import pytest

from tests.partitions.running import copy_of


@pytest.fixture
def demo(tmp_path):
    """The demo's graph: three partitions that DGL wrote, with one wrong edge."""
    return copy_of(files("afterrun.simulate") / "demo_graph", tmp_path / "图 [a] (b)")


@pytest.fixture
def sound(demo):
    """The demo's graph, with the dataset changed to agree with that edge."""
    path = demo / "dataset/user-buys-item-0.csv"
    lines = path.read_text().splitlines()
    source, destination = lines[42].split()
    lines[42] = f"{int(source) + 1} {destination}"
    path.write_text("\n".join(lines) + "\n")
    return demo


@pytest.fixture(scope="session")
def dgl():
    return pytest.importorskip("dgl")


@pytest.fixture(scope="session")
def damage(dgl):
    from tests.partitions import damage

    return damage

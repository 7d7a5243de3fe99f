import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from afterrun.core.pool import open_pool

os.environ.setdefault("DGLBACKEND", "pytorch")  # or importing DGL writes into the home folder

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """The folder of public sample files, which is not part of the project."""
    folder = os.environ.get("AFTERRUN_SAMPLES", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("AFTERRUN_SAMPLES does not name a folder of samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def pool():
    with open_pool(2) as shared:
        yield shared


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("AFTERRUN_HOME", str(tmp_path_factory.mktemp("home")))

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import afterrun.tasks  # noqa: F401  (turns Prefect's telemetry off, here and in child processes)
from afterrun.core.pool import open_pool
from tests.support import load_profiles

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


@pytest.fixture
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "results.db"


@pytest.fixture
def load(pool, tmp_path_factory):
    """Analyses a folder, into a new store unless one is given."""

    def analyze(folder, store=None, **selection):
        store = store or tmp_path_factory.mktemp("store") / "results.db"
        return load_profiles(folder, pool, store, **selection)

    return analyze

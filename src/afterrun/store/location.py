"""Where the store is, and the folders that go with it."""

import hashlib
import os
from pathlib import Path


def home() -> Path:
    if chosen := os.environ.get("AFTERRUN_HOME"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("afterrun")


def store_path(given: Path | str | None = None) -> Path:
    return Path(given).expanduser().absolute() if given else home() / "afterrun.db"


def work_folder(store: Path) -> Path:
    """For scratch files and converted profiles: beside the store, so workers can share it."""
    return private_folder(store.with_name(f"{store.stem}-work"))


def converted_folder(store: Path, job_folder: Path | str) -> Path:
    """Named by a digest: nothing in a job, its name included, chooses where we write."""
    return (
        work_folder(store) / "converted" / hashlib.sha256(os.fsencode(job_folder)).hexdigest()[:16]
    )


def report_folder(store: Path) -> Path:
    return private_folder(store.with_name(f"{store.stem}-reports"))


def report_path(store: Path, run_id: int) -> Path:
    return report_folder(store) / f"run-{run_id}.html"


def index_path(store: Path) -> Path:
    return report_folder(store) / "index.html"


def private_folder(path: Path) -> Path:
    """`path`, made for its owner alone if it is new. One that exists keeps its rights."""
    if not path.parent.exists():
        private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path

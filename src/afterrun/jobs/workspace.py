"""What a run works with: the store, a scratch folder beside it, and the workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from afterrun.core.pool import Pool, open_pool
from afterrun.core.scratch import scratch_folder
from afterrun.store.location import work_folder


@dataclass(frozen=True)
class Resources:
    """Where a run is stored, and where its work is done."""

    store: Path
    workers: int = 0  # 0 is one a core
    dask: str = ""  # the address of a scheduler
    force: bool = False  # do every stage again, changed or not


@dataclass(frozen=True)
class Workspace:
    scratch: Path
    pool: Pool

    def folder(self, name: str) -> Path:
        (self.scratch / name).mkdir(exist_ok=True)
        return self.scratch / name


@contextmanager
def open_workspace(resources: Resources, job_folder: Path) -> Iterator[Workspace]:
    with (
        scratch_folder(work_folder(resources.store)) as scratch,
        open_pool(resources.workers, resources.dask, (job_folder, scratch)) as pool,
    ):
        yield Workspace(scratch, pool)

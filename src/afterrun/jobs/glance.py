"""Just enough of a job to tell whether it has changed. A night runs this on its workers."""

from pathlib import Path
from typing import NamedTuple

from afterrun.core.scope import Scope
from afterrun.jobs.job import NothingFoundError, inspect_job


class Glance(NamedTuple):
    name: str
    identity: str
    digest: str
    modified_s: float


def glance(unit: tuple[Path, Scope]) -> Glance | NothingFoundError | None:
    """`None` if inspection fails: the job's own flow run will meet the same, and show it."""
    folder, scope = unit
    try:
        job = inspect_job(folder, scope=scope)
        return Glance(job.name, job.identity, job.state.digest, job.state.modified_s)
    except NothingFoundError as error:
        return error
    except Exception:
        return None

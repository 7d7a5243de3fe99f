"""A job's nights. A night is one set of captures, however often it was analysed."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Connection, select

from afterrun.core.errors import AfterrunError
from afterrun.core.findings import some
from afterrun.diagnosis.summary import Culprit
from afterrun.store.tables.diagnosis import culprit, night
from afterrun.store.tables.profiles import profiling
from afterrun.store.tables.runs import by_run, job, run, run_result


class StoredRun(NamedTuple):
    job: str
    job_id: int
    run_id: int
    status: str
    analysed_at: str
    folder: str
    is_partial: bool  # an analysis of chosen ranks or steps


class Night(NamedTuple):
    """`run_id` is the night's latest analysis. Only nights of one `setup` can be compared."""

    run_id: int
    digest: str
    night_at: str
    setup: str
    rank_count: int
    step_count: int
    step_ms: float | None
    culprits: tuple[Culprit, ...]


def stored_runs(connection: Connection, job_id: int | None = None) -> list[StoredRun]:
    """Of one job or of all, by job and then oldest first."""
    query = select(job.c.name, *run.c["job_id", "run_id", "status", "analysed_at", "folder"])
    filtered = by_run(profiling, profiling.c.mode).where(profiling.c.is_filtered).subquery()
    query = query.add_columns(run.c.run_id.in_(select(filtered.c.run_id)))
    query = query.join_from(run, job).order_by(job.c.name, run.c.job_id, run.c.run_id)
    if job_id is not None:
        query = query.where(run.c.job_id == job_id)
    return list(map(StoredRun._make, connection.execute(query)))


def jobs_called(connection: Connection, name: str, folder: str) -> list[int]:
    """The jobs of this name; failing that, those that were analysed in this folder."""
    named = select(job.c.job_id).where(job.c.name == name)
    placed = select(run.c.job_id).where(run.c.folder == folder).distinct()
    if found := connection.scalars(named).all() or connection.scalars(placed).all():
        return sorted(found)
    names = some(connection.scalars(select(job.c.name).distinct().order_by(job.c.name)).all(), 10)
    raise AfterrunError(f"The store has no job {name!r}. It has: {names or 'none'}.")


def job_of(connection: Connection, run_id: int) -> int:
    return int(connection.execute(select(run.c.job_id).where(run.c.run_id == run_id)).scalar_one())


def job_nights(connection: Connection, job_id: int) -> list[Night]:
    """Oldest first. An analysis of only some ranks or steps stands for no night."""
    of_job = run_result.c.run_id.in_(select(run.c.run_id).where(run.c.job_id == job_id))
    culprits = defaultdict(list)
    for row in connection.execute(by_run(culprit).where(of_job)):
        culprits[row.run_id].append(Culprit._make(row[1:]))
    query = by_run(night).where(of_job, night.c.setup.is_not(None))
    rows = connection.execute(query.order_by(night.c.night_at, run_result.c.run_id))
    # A night keeps the place of its first analysis, and takes the figures of its last.
    nights = {row.digest: Night._make((*row, tuple(culprits[row.run_id]))) for row in rows}
    return list(nights.values())


def earlier_nights(connection: Connection, run_id: int) -> list[Night] | None:
    """The nights before a run's own that have its setup. `None` if it stands for no night."""
    own = connection.execute(by_run(night).where(run_result.c.run_id == run_id)).first()
    if own is None or own.setup is None:
        return None
    nights = job_nights(connection, job_of(connection, run_id))
    place = [each.digest for each in nights].index(own.digest)
    return [each for each in nights[:place] if each.setup == own.setup]

"""The store's jobs and their runs, as `history` lists them."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, select

from afterrun.core.errors import AfterrunError
from afterrun.core.findings import some
from afterrun.diagnosis.nights import analyses
from afterrun.store.tables.diagnosis import night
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
    is_superseded: bool  # by a later night, or by a fuller or later analysis of its own


def _superseded(*only: ColumnElement[bool]) -> Select[Any]:
    """Runs with profiles, but for the one that stands for the latest night, and any part since."""
    each = analyses(*only).c
    latest_first = each.standing, each.night_at.desc(), each.run_id.desc()
    place = func.row_number().over(partition_by=each.job_id, order_by=latest_first)
    placed = select(*each["run_id", "job_id", "night_at", "digest"], place.label("place"))
    latest = placed.subquery().c
    return (
        select(run.c.run_id)
        .join_from(run, run_result)
        .join(night, night.c.result_id == run_result.c.result_id)
        .where(latest.place == 1, latest.job_id == run.c.job_id, latest.run_id != run.c.run_id)
        .where((night.c.night_at <= latest.night_at) | (night.c.digest == latest.digest))
    )


def stored_runs(connection: Connection, job_id: int | None = None) -> list[StoredRun]:
    """Of one job or of all, by job and then oldest first."""
    only = [] if job_id is None else [run.c.job_id == job_id]
    filtered = by_run(profiling, profiling.c.mode).where(profiling.c.is_filtered).subquery()
    query = select(
        job.c.name,
        *run.c["job_id", "run_id", "status", "analysed_at", "folder"],
        run.c.run_id.in_(select(filtered.c.run_id)),
        run.c.run_id.in_(_superseded(*only)),
    )
    query = query.join_from(run, job).where(*only).order_by(job.c.name, run.c.job_id, run.c.run_id)
    return list(map(StoredRun._make, connection.execute(query)))


def jobs_called(connection: Connection, name: str, folder: str) -> list[int]:
    """The jobs of this name; failing that, those that were analysed in this folder."""
    named = select(job.c.job_id).where(job.c.name == name)
    placed = select(run.c.job_id).where(run.c.folder == folder).distinct()
    if found := connection.scalars(named).all() or connection.scalars(placed).all():
        return sorted(found)
    names = some(connection.scalars(select(job.c.name).distinct().order_by(job.c.name)).all(), 10)
    raise AfterrunError(f"The store has no job {name!r}. It has: {names or 'none'}.")

"""A job's nights. A night is one profiling, however often and in whatever state it was analysed."""

from collections import defaultdict
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Subquery, func, select

from afterrun.diagnosis.summary import Culprit
from afterrun.store.tables.diagnosis import culprit, night
from afterrun.store.tables.runs import by_run, run, run_result

MOST_NIGHTS = 14  # that a night is compared with


class Night(NamedTuple):
    """As the analysis `run_id` has it. Only nights of one `setup` can be compared."""

    run_id: int
    digest: str
    night_at: str
    setup: str
    rank_count: int
    step_count: int
    step_ms: float | None
    culprits: tuple[Culprit, ...]
    run_ids: tuple[int, ...]  # all its analyses, `run_id` last


def analyses(*only: ColumnElement[bool]) -> Subquery:
    """Rows of `night` by run. `standing` is 1 for a night's fullest analysis, or the latest such.

    An analysis of only some ranks or steps stands for no night.
    """
    is_being_stored = run.c.analysed_at == ""
    merits = night.c.extent, is_being_stored, run.c.analysed_at
    standing = func.row_number().over(
        partition_by=(run.c.job_id, night.c.digest), order_by=[it.desc() for it in merits]
    )
    query = by_run(night).join(run, run.c.run_id == run_result.c.run_id)
    query = query.add_columns(night.c.result_id, run.c.job_id, standing.label("standing"))
    return query.where(night.c.setup.is_not(None), *only).subquery()


def job_of(connection: Connection, run_id: int) -> int:
    return int(connection.execute(select(run.c.job_id).where(run.c.run_id == run_id)).scalar_one())


def _by_night(connection: Connection, job_id: int) -> list[list[Night]]:
    """Oldest first, each night as each of its analyses has it; the one that stands for it last."""
    of_job = run_result.c.run_id.in_(select(run.c.run_id).where(run.c.job_id == job_id))
    culprits = defaultdict(list)
    for row in connection.execute(by_run(culprit).where(of_job)):
        culprits[row.run_id].append(Culprit._make(row[1:]))
    each = analyses(run.c.job_id == job_id).c
    query = select(*(each[name] for name in Night._fields if name in each))
    by_digest = defaultdict(list)
    for row in connection.execute(query.order_by(each.standing.desc())):
        by_digest[row.digest].append(row)

    def as_night(row: Row[Any], rows: list[Row[Any]]) -> Night:
        run_ids = (*(other.run_id for other in rows if other is not row), row.run_id)
        return Night._make((*row, tuple(culprits[row.run_id]), run_ids))

    nights = [[as_night(row, rows) for row in rows] for rows in by_digest.values()]
    return sorted(nights, key=lambda own: (own[-1].night_at, min(own[-1].run_ids)))


def job_nights(connection: Connection, job_id: int) -> list[Night]:
    """Oldest first."""
    return [versions[-1] for versions in _by_night(connection, job_id)]


class Timeline(NamedTuple):
    """A run's night among those of its job that it is compared with, oldest first."""

    earlier: list[Night]
    own: Night  # as this run has it
    later: list[Night]
    is_first: bool  # of its job, whatever the setup


def timeline(connection: Connection, run_id: int) -> Timeline | None:
    """`None` if the run stands for no night."""
    nights = _by_night(connection, job_of(connection, run_id))
    found = ((i, it) for i, versions in enumerate(nights) for it in versions if it.run_id == run_id)
    place, own = next(found, (0, None))
    if own is None:
        return None
    earlier, later = (
        [it for *_, it in side if it.setup == own.setup]
        for side in (nights[:place], nights[place + 1 :])
    )
    return Timeline(earlier[-MOST_NIGHTS:], own, later[:MOST_NIGHTS], not place)


def analyses_with(connection: Connection, run_id: int) -> tuple[int, ...]:
    """The other analyses of a run's night, and last the run itself."""
    nights = timeline(connection, run_id)
    return nights.own.run_ids if nights else (run_id,)

"""A job's nights. A night is one profiling, however often and in whatever state it was analysed."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Subquery, exists, func, select

from afterrun.diagnosis.summary import Culprit, rows_of
from afterrun.store import runs
from afterrun.store.tables.diagnosis import culprit, night
from afterrun.store.tables.profiles import capture_mark, profiling
from afterrun.store.tables.runs import by_run, run, run_result

MOST_NIGHTS = 14  # that a night is compared with

_SAME_MARK_US = 10  # a profiler's text and its database round differently
_SAME_PROFILING_S = 600


class Night(NamedTuple):
    """`run_id` is the analysis that stands for it. Only nights of one `setup` can be compared."""

    run_id: int
    digest: str
    night_at: str
    setup: str
    rank_count: int
    step_count: int
    step_ms: float | None
    culprits: tuple[Culprit, ...]
    run_ids: tuple[int, ...]  # all its analyses, the one that stands for it last


def known_night(connection: Connection, run_id: int, captured_at: str | None) -> str | None:
    """The digest of the job's night that these captures are of, with ranks added, lost or mended.

    Nothing that both have may differ, and they must have a mark or their time in common.
    """
    result_id = runs.result_of(connection, run_id, "profiles")
    ours, theirs, reader = capture_mark.alias(), capture_mark.alias(), run_result.alias()
    pairs = exists().where(
        (ours.c.result_id == result_id) & (theirs.c.result_id == reader.c.result_id),
        (ours.c.rank == theirs.c.rank) & (ours.c.trait == theirs.c.trait),
    )
    apart_s = 86_400 * func.abs(func.julianday(night.c.night_at) - func.julianday(captured_at))
    of_job = select(run.c.run_id).where(run.c.job_id == job_of(connection, run_id))
    query = (
        by_run(night, night.c.digest)
        .join(reader, reader.c.run_id == run_result.c.run_id)
        .join(profiling, profiling.c.result_id == reader.c.result_id)
        .where(run_result.c.run_id.in_(of_job))
        .where(~pairs.where(func.abs(ours.c.value_us - theirs.c.value_us) > _SAME_MARK_US))
        .where(pairs | (apart_s <= _SAME_PROFILING_S))
        .order_by(night.c.setup.is_(None), run_result.c.run_id)
    )
    return next((row.digest for row in connection.execute(query.limit(1))), None)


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


def job_nights(connection: Connection, job_id: int) -> list[Night]:
    """Oldest first."""
    of_job = run_result.c.run_id.in_(select(run.c.run_id).where(run.c.job_id == job_id))
    culprits = defaultdict(list)
    for row in connection.execute(by_run(culprit).where(of_job)):
        culprits[row.run_id].append(Culprit._make(row[1:]))
    each = analyses(run.c.job_id == job_id).c
    query = select(*each[Night._fields[:-2]]).order_by(each.standing.desc())
    by_night = defaultdict(list)
    for row in connection.execute(query):
        by_night[row.digest].append(row)
    nights = [
        Night._make((*rows[-1], tuple(culprits[rows[-1].run_id]), tuple(it.run_id for it in rows)))
        for rows in by_night.values()
    ]
    return sorted(nights, key=lambda it: (it.night_at, min(it.run_ids)))


class Timeline(NamedTuple):
    """A run's night among those of its job that it is compared with, oldest first."""

    earlier: list[Night]
    own: Night  # as this run has it
    later: list[Night]
    is_first: bool  # of its job, whatever the setup


def timeline(connection: Connection, run_id: int) -> Timeline | None:
    """`None` if the run stands for no night."""
    nights = job_nights(connection, job_of(connection, run_id))
    place = next((i for i, it in enumerate(nights) if run_id in it.run_ids), None)
    if place is None:
        return None
    own = Night._make(
        (
            run_id,
            *rows_of(connection, night, run_id)[0][:-2],
            tuple(map(Culprit._make, rows_of(connection, culprit, run_id))),
            (*(other for other in nights[place].run_ids if other != run_id), run_id),
        )
    )
    earlier, later = (
        [it for it in side if it.setup == own.setup]
        for side in (nights[:place], nights[place + 1 :])
    )
    return Timeline(earlier[-MOST_NIGHTS:], own, later[:MOST_NIGHTS], not place)


def analyses_with(connection: Connection, run_id: int) -> tuple[int, ...]:
    """The other analyses of a run's night, and last the run itself."""
    nights = timeline(connection, run_id)
    return nights.own.run_ids if nights else (run_id,)

"""Whether captures are of a night that the store has already."""

from sqlalchemy import Connection, exists, func, select

from afterrun.diagnosis.nights import job_of
from afterrun.profiles.choice import SAME_PROFILING_S
from afterrun.store.tables.diagnosis import night
from afterrun.store.tables.profiles import capture_mark, profiling
from afterrun.store.tables.runs import by_run, run, run_result

_SAME_MARK_US = 10  # a profiler's text and its database round differently


def known_night(
    connection: Connection, run_id: int, result_id: int, captured_at: str | None
) -> str | None:
    """The digest of the job's night that these captures are of, with ranks added, lost or mended.

    Nothing that both have may differ, and they must have a mark or their time in common.
    """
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
        .where(pairs | (apart_s <= SAME_PROFILING_S))
        .order_by(night.c.setup.is_(None), run_result.c.run_id)
    )
    return next((row.digest for row in connection.execute(query.limit(1))), None)

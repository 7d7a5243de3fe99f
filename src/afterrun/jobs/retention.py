"""Dropping what is bulky in old runs: per-operator rows and work files. Summaries stay."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import delete, func, select, true, update

from afterrun.core.errors import AfterrunError
from afterrun.core.scratch import clear_leftovers
from afterrun.store import database
from afterrun.store.location import converted_folder, work_folder
from afterrun.store.tables.profiles import capture, link, op, op_traffic, profiling
from afterrun.store.tables.runs import by_run, job, result, run, run_result

_BULK = (
    (op, true()),
    (op_traffic, true()),
    (link, link.c.is_pick),
    (capture, ~capture.c.is_chosen),
)


@dataclass(frozen=True)
class Pruned:
    run_ids: list[int]
    operator_count: int


def prune(
    store: Path,
    older_than_days: float = 0,
    keep_last: int = 0,
    job_name: str = "",
    *,
    dry_run: bool = False,
) -> Pruned:
    """Prune the runs that are that old, and not among their job's last `keep_last`."""
    cutoff = datetime.now(UTC) - timedelta(days=min(older_than_days, 100_000))
    # Runs of other stages, or of a few ranks, must not push out the job's last whole profile.
    whole = by_run(profiling, profiling.c.mode).where(~profiling.c.is_filtered).subquery()
    kind = (run.c.job_id, run.c.run_id.in_(select(whole.c.run_id).where(whole.c.mode == "all")))
    recency = func.row_number().over(partition_by=kind, order_by=run.c.analysed_at.desc())
    dated = select(run, job.c.name, recency.label("recency")).join_from(run, job).subquery()
    is_old = (dated.c.analysed_at < cutoff.isoformat()) & (dated.c.recency > keep_last)
    old = select(dated.c.run_id).where(is_old, dated.c.name == job_name if job_name else true())
    # A result that a kept run shares is kept.
    in_use = select(run_result.c.result_id).where(run_result.c.run_id.not_in(old))
    bulky = select(result.c.result_id).where(
        result.c.stage == "profiles", ~result.c.is_pruned, result.c.result_id.not_in(in_use)
    )
    with database.reading(store) as connection:
        if job_name and not connection.scalar(select(job.c.job_id).where(job.c.name == job_name)):
            raise AfterrunError(
                f"The store has no job {job_name!r}. `afterrun history` lists them."
            )
    with database.writing(store) as connection:
        affected = select(run_result.c.run_id).where(run_result.c.result_id.in_(bulky))
        pruned = Pruned(
            sorted(connection.scalars(affected)),
            connection.scalar(select(func.count()).where(op.c.result_id.in_(bulky))) or 0,
        )
        if dry_run:
            return pruned
        for table, which in _BULK:
            connection.execute(delete(table).where(table.c.result_id.in_(bulky), which))
        connection.execute(
            update(result).where(result.c.result_id.in_(bulky)).values(is_pruned=True)
        )
        kept = select(run.c.folder).where(run.c.run_id.not_in(old))
        folders = connection.scalars(select(run.c.folder).except_(kept)).all()
    for folder in folders:
        shutil.rmtree(converted_folder(store, folder), ignore_errors=True)
    clear_leftovers(work_folder(store))
    return pruned

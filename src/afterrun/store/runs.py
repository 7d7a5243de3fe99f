"""Writing runs and their stage results, and finding them again."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, cast

from sqlalchemy import Connection, Select, delete, insert, select, update
from sqlalchemy.dialects.sqlite import insert as upsert

from afterrun import __version__
from afterrun.core.errors import AfterrunError
from afterrun.core.findings import Finding, Status, status_of, worst_first
from afterrun.core.results import Check, StageResult
from afterrun.store import bulk
from afterrun.store.tables.base import metadata
from afterrun.store.tables.profiles import rank
from afterrun.store.tables.runs import by_run, finding, job, result, run, run_result, stage_check


@dataclass(frozen=True)
class Run:
    """A stored run, with its findings worst first."""

    run_id: int
    job: str
    folder: str
    status: Status
    analysed_at: str
    findings: tuple[Finding, ...]
    checks: tuple[Check, ...]


def load_run(connection: Connection, run_id: int | None = None) -> Run:
    """One run; the one analysed last by default."""
    query = select(run, job.c.name).join_from(run, job).order_by(run.c.analysed_at.desc()).limit(1)
    is_usable = run_id is None or abs(run_id) < 1 << 63
    if run_id is not None:
        query = query.where(run.c.run_id == run_id)
    if not is_usable or (row := connection.execute(query).first()) is None:
        raise AfterrunError(f"The store has no run {run_id}. `afterrun history` lists the runs.")
    checks = by_run(stage_check).where(run_result.c.run_id == row.run_id)
    return Run(
        row.run_id,
        row.name,
        row.folder,
        row.status,
        row.analysed_at,
        tuple(worst_first(_findings(connection, row.run_id))),
        tuple(Check._make(check[1:]) for check in connection.execute(checks)),
    )


def result_of(connection: Connection, run_id: int, stage: str) -> int | None:
    """The `result_id` under which a run's stage keeps its rows, if the run has that stage."""
    query = select(result.c.result_id).join_from(run_result, result)
    mine = query.where(run_result.c.run_id == run_id, result.c.stage == stage)
    return cast(int | None, connection.scalar(mine))


def require_whole(connection: Connection, run_id: int) -> None:
    pruned = select(result.c.result_id).join_from(run_result, result).where(result.c.is_pruned)
    if connection.scalar(pruned.where(run_result.c.run_id == run_id)) is not None:
        folder = load_run(connection, run_id).folder
        advice = f"Analyse that night's captures again: {folder}, if nothing newer lies there."
        raise AfterrunError(f"Run {run_id} was pruned, so its operators are gone. {advice}")


def has_profiles(connection: Connection, run_id: int) -> bool:
    """Whether any rank of the run was read."""
    read = by_run(rank, rank.c.rank).where(run_result.c.run_id == run_id, rank.c.is_read)
    return connection.scalar(read.limit(1)) is not None


def has_reusable_result(connection: Connection, fingerprint: str) -> bool:
    """Whether the store has, whole, what a stage with this fingerprint would make again."""
    same = result.c.fingerprint == fingerprint
    query = select(result.c.result_id).where(same, result.c.is_reusable, ~result.c.is_pruned)
    return connection.scalar(query) is not None


def settled_run(connection: Connection, identity: str, fingerprint: str) -> int | None:
    """The job's run with this fingerprint, unless one of its stages has to be done again."""
    results = select(result.c.result_id).join_from(run_result, result)
    unsettled = results.where(run_result.c.run_id == run.c.run_id, ~result.c.is_reusable)
    return connection.scalar(_same_run(identity, fingerprint).where(~unsettled.exists()))


def begin_run(connection: Connection, identity: str, name: str, folder: str, digest: str) -> int:
    """The run with the fingerprint `digest`, new or as it was, with no results for now."""
    connection.execute(upsert(job).values(identity=identity, name=name).on_conflict_do_nothing())
    run_id: int | None = connection.scalar(_same_run(identity, digest))
    if run_id is not None:
        own = select(result.c.result_id).join_from(run_result, result)
        marred = own.where(run_result.c.run_id == run_id, ~result.c.is_reusable)
        for result_id in connection.scalars(marred).all():  # no other run has these
            _empty(connection, result_id)
            connection.execute(delete(result).where(result.c.result_id == result_id))
        connection.execute(delete(run_result).where(run_result.c.run_id == run_id))
        return run_id
    values = {
        "job_id": select(job.c.job_id).where(job.c.identity == identity).scalar_subquery(),
        "folder": folder,
        "fingerprint": digest,
        "status": "failed",
        "analysed_at": "",
        "afterrun_version": __version__,
    }
    return int(connection.execute(insert(run).values(values)).lastrowid)


def add_result(connection: Connection, stage: str, fingerprint: str, made: StageResult) -> None:
    """Store a result, in place of one with the same fingerprint. Its shards must be attached."""
    state = {"is_reusable": made.is_reusable, "is_pruned": False}
    same = result.c.fingerprint == fingerprint
    result_id: int | None = connection.scalar(select(result.c.result_id).where(same))
    if result_id is None:
        new = insert(result).values(stage=stage, fingerprint=fingerprint, **state)
        result_id = int(connection.execute(new).lastrowid)
    else:
        connection.execute(update(result).where(same).values(state))
        _empty(connection, result_id)
    _insert(connection, finding.name, result_id, map(_finding_row, made.findings))
    for name, rows in {stage_check.name: made.checks, **made.rows}.items():
        _insert(connection, name, result_id, (row._asdict() for row in rows))
    if made.shards:
        bulk.merge(connection, result_id, len(made.shards))


def link_result(connection: Connection, run_id: int, fingerprint: str) -> None:
    same = result.c.fingerprint == fingerprint
    result_id = select(result.c.result_id).where(same).scalar_subquery()
    connection.execute(insert(run_result).values(run_id=run_id, result_id=result_id))


def end_run(connection: Connection, run_id: int) -> Run:
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    _update_status(connection, run_id, analysed_at=now)
    return load_run(connection, run_id)


def revise_result(connection: Connection, run_id: int, stage: str, made: StageResult) -> None:
    """Replace a result that is the run's alone. The run keeps its date."""
    own = result.c.result_id == result_of(connection, run_id, stage)
    fingerprint = connection.scalars(select(result.c.fingerprint).where(own)).one()
    add_result(connection, stage, fingerprint, made)
    _update_status(connection, run_id)


def _update_status(connection: Connection, run_id: int, **also: str) -> None:
    status = status_of(_findings(connection, run_id))
    connection.execute(update(run).where(run.c.run_id == run_id), {"status": status, **also})


def _empty(connection: Connection, result_id: int) -> None:
    for table in metadata.tables.values():
        if "result_id" in table.columns and table not in (result, run_result):
            connection.execute(delete(table).where(table.c.result_id == result_id))


def _same_run(identity: str, fingerprint: str) -> Select[int]:
    query = select(run.c.run_id).join_from(run, job)
    return query.where(job.c.identity == identity, run.c.fingerprint == fingerprint)


def _insert(
    connection: Connection, name: str, result_id: int, rows: Iterable[dict[str, Any]]
) -> None:
    table = metadata.tables[name]
    values = [{"result_id": result_id, "position": i, **row} for i, row in enumerate(rows)]
    if values:
        connection.execute(insert(table), values)


def _finding_row(found: Finding) -> dict[str, Any]:
    low_ms, high_ms = found.cost_ms or (None, None)
    return {
        "code": found.code,
        "severity": found.severity,
        "message": found.message,
        "advice": found.advice,
        "subject": json.dumps(dict(found.subject)),
        "cost_low_ms": low_ms,
        "cost_high_ms": high_ms,
    }


def _findings(connection: Connection, run_id: int) -> list[Finding]:
    return [
        Finding(
            row.code,
            row.severity,
            row.message,
            row.advice,
            json.loads(row.subject),
            None if row.cost_low_ms is None else (row.cost_low_ms, row.cost_high_ms),
        )
        for row in connection.execute(by_run(finding).where(run_result.c.run_id == run_id))
    ]

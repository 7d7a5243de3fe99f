"""The index of a night's jobs, worst first. It has no charts and no scripts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Connection

from afterrun.core.findings import Finding, worst_first
from afterrun.core.nights import JobNight, worst_nights_first
from afterrun.diagnosis.offenders import Offender, repeat_offenders
from afterrun.report.rendering import write_page
from afterrun.store import database
from afterrun.store.location import report_path
from afterrun.store.tables.runs import by_run, run_result, stage_check


def write_index(store: Path, nights: Sequence[JobNight], path: Path) -> None:
    """`path` lies in the reports' folder, so that the folder can be moved or served whole."""
    offenders: list[Offender] = []
    unmade: dict[int | None, list[str]] = {}
    if database.has_content(store):
        with database.reading(store) as connection:
            offenders = repeat_offenders(connection)
            unmade = _unmade_checks(connection, nights)
    rows = [_row(night) for night in worst_nights_first(nights)]
    run_ids = {night.run_id for night in nights} | {max(it.run_ids) for it in offenders}
    reports = {run_id: report_path(store, run_id) for run_id in run_ids if run_id is not None}
    write_page(
        "index.html",
        path,
        rows=rows,
        tally=Counter(night.status for night, *_ in rows),
        offenders=offenders,
        unmade=unmade,
        links={run_id: report.name for run_id, report in reports.items() if report.exists()},
        written_at=datetime.now(UTC).isoformat(),
    )


def _unmade_checks(
    connection: Connection, nights: Sequence[JobNight]
) -> dict[int | None, list[str]]:
    """By run, of those that are `ok`: no finding tells that they were not checked in full."""
    sound = [night.run_id for night in nights if night.status == "ok"]
    query = by_run(stage_check).where(run_result.c.run_id.in_(sound), ~stage_check.c.is_made)
    names = defaultdict(list)
    for check in connection.execute(query):
        names[check.run_id].append(check.name)
    return names


def _row(night: JobNight) -> tuple[JobNight, Finding | None, tuple[float, float] | None]:
    """The job, its worst finding, and its largest cost. Costs overlap, so they are never summed."""
    costs_ms = [finding.cost_ms for finding in night.findings if finding.cost_ms]
    worst = next(iter(worst_first(night.findings)), None)
    return night, worst, max(costs_ms, key=sum, default=None)

"""The index of a night's jobs, worst first. It has no charts and no scripts."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from afterrun.core.findings import Finding, worst_first
from afterrun.core.nights import JobNight
from afterrun.diagnosis.offenders import Offender, repeat_offenders
from afterrun.report.rendering import write_page
from afterrun.store import database
from afterrun.store.location import report_path

_NO_RUN = "not analysed"
_STANDINGS = ("failed", "warning", _NO_RUN, "ok")  # worst first


class _Row(NamedTuple):
    night: JobNight
    standing: str
    worst: Finding | None
    cost_ms: tuple[float, float] | None  # of its costliest finding; costs overlap, so never a sum


def write_index(store: Path, nights: Sequence[JobNight], path: Path) -> None:
    """`path` lies in the reports' folder, so that the folder can be moved or served whole."""
    offenders: list[Offender] = []
    if database.has_content(store):
        with database.reading(store) as connection:
            offenders = repeat_offenders(connection)
    rows = sorted(
        map(_row, nights),
        key=lambda it: (_STANDINGS.index(it.standing), -sum(it.cost_ms or ()), it.night.job),
    )
    run_ids = {night.run_id for night in nights} | {max(it.run_ids) for it in offenders}
    reports = {run_id: report_path(store, run_id) for run_id in run_ids if run_id is not None}
    write_page(
        "index.html",
        path,
        rows=rows,
        tally=Counter(row.standing for row in rows),
        offenders=offenders,
        links={run_id: report.name for run_id, report in reports.items() if report.exists()},
        written_at=datetime.now(UTC).isoformat(),
    )


def _row(night: JobNight) -> _Row:
    """A job that was never looked at has no findings either, and must not pass for sound."""
    standing = _NO_RUN if night.run_id is None and night.status == "ok" else night.status
    costs_ms = [finding.cost_ms for finding in night.findings if finding.cost_ms]
    worst = next(iter(worst_first(night.findings)), None)
    return _Row(night, standing, worst, max(costs_ms, key=sum, default=None))

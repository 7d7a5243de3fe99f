"""What a run leaves in the Prefect UI: artifacts, and an event for automations."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from prefect import artifacts
from prefect.events import emit_event
from prefect.futures import PrefectFuture

from afterrun.core.findings import Finding, counted, summary_of
from afterrun.core.nights import JobNight, worst_nights_first
from afterrun.core.progress import tracked
from afterrun.store.query import query_rows
from afterrun.store.runs import Run
from afterrun.tasks.step import step

R = TypeVar("R")

FINDINGS_EVENT = "afterrun.job.findings"

_MOST_ROWS = 2000
_MOST_FINDINGS = 50
_PROGRESS_INTERVAL_S = 2
# What Markdown would act on. An underscore within a word is safe, and in every capture's name.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_TABLES = {
    "captures": "SELECT rank, iif(is_chosen, 'yes', 'no') AS chosen, form, reason,"
    " replace(path, folder || '/', '') AS capture FROM captures JOIN runs USING (run_id)"
    " WHERE run_id = {run_id} ORDER BY is_chosen DESC, rank",
    "partitions": "SELECT partition, verdict, owned_nodes, halo_nodes, owned_edges, cut_edges"
    " FROM partitions WHERE run_id = {run_id} ORDER BY verdict = 'passed', partition",
}


def gathered(futures: Sequence[PrefectFuture[R]], label: str) -> list[R]:
    """The futures' results, with their progress shown in the UI and on a terminal."""
    bar: Any = artifacts.create_progress_artifact(0, description=label)
    results, shown_at = [], time.monotonic()
    for future in tracked(futures, label, len(futures)):
        results.append(future.result())
        if time.monotonic() - shown_at > _PROGRESS_INTERVAL_S:
            artifacts.update_progress_artifact(bar, 100 * len(results) / len(futures))
            shown_at = time.monotonic()
    artifacts.update_progress_artifact(bar, 100)
    return results


@step("announce")
def announce_run(store: Path, run: Run, report: Path) -> None:
    lines = [
        f"# {_text(run.job)}: {run.status}",
        f"Run {run.run_id}, {summary_of(run.findings)}. Report: {_text(report)}",
        _findings_table(run.findings),
    ]
    if unmade := [f"{check.name} ({check.note})" for check in run.checks if not check.is_made]:
        lines.append(f"Not checked: {_text('; '.join(unmade))}")
    key = _key(run.folder)
    artifacts.create_markdown_artifact("\n\n".join(lines), f"summary-{key}", "Summary")
    for name, sql in _TABLES.items():
        with query_rows(store, sql.format(run_id=run.run_id)) as (columns, rows):
            every = list(rows)
        if every:
            cut = f": the first {_MOST_ROWS:,} of {len(every):,}" if len(every) > _MOST_ROWS else ""
            table = [dict(zip(columns, map(_cell, row), strict=True)) for row in every[:_MOST_ROWS]]
            artifacts.create_table_artifact(table, f"{name}-{key}", f"{name.capitalize()}{cut}")
    if run.status != "ok":
        payload = {
            "status": run.status,
            "run_id": run.run_id,
            "summary": summary_of(run.findings),
            "worst": run.findings[0].message,
            "codes": sorted({finding.code for finding in run.findings}),
            "report": str(report),
        }
        resource = {"prefect.resource.id": f"afterrun.job.{key}", "prefect.resource.name": run.job}
        emit_event(FINDINGS_EVENT, resource, payload=payload)


@step("announce")
def announce_night(root: Path, nights: Sequence[JobNight], index: Path) -> None:
    rows = [
        (night.job, night.status, night.run_id or "", summary_of(night.findings), night.note)
        for night in worst_nights_first(nights)[:_MOST_ROWS]
    ]
    table = _table(("Job", "Status", "Run", "Findings", "Skipped because"), rows)
    summary = f"# {counted(len(nights), 'job')}\n\nIndex of the reports: {_text(index)}\n\n{table}"
    artifacts.create_markdown_artifact(summary, f"night-{_key(str(root))}", "The night's jobs")


@step("announce")
def announce_conversion(destination: Path, findings: Sequence[Finding]) -> None:
    summary = f"# Converted\n\nInto {_text(destination)}\n\n{_findings_table(findings)}"
    artifacts.create_markdown_artifact(summary, f"summary-{_key(str(destination))}", "Summary")


def _key(folder: str) -> str:
    """Keys allow lower case and dashes only. Under one key, the UI keeps a job's nights."""
    words = re.findall("[a-z0-9]+", Path(folder).name.lower())
    return "-".join([*words[:6], hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]])


def _findings_table(findings: Sequence[Finding]) -> str:
    rows = [(f.severity, f.code, f.message, f.advice) for f in findings[:_MOST_FINDINGS]]
    more = len(findings) - len(rows)
    table = _table(("Severity", "Code", "Finding", "Next"), rows) if rows else ""
    return table + (f"\n\nAnd {more:,} more." if more else "")


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *(map(_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cell(value: object) -> object:
    return _text(value) if isinstance(value, str) else value


def _text(value: object) -> str:
    """Text that Markdown shows as it is: no link, image or tag comes of it."""
    text = " ".join(str(value).encode(errors="backslashreplace").decode().split())
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", text)

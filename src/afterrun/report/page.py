"""A run's report: one HTML file that needs no network."""

from pathlib import Path

from sqlalchemy import Connection

from afterrun.diagnosis import summary
from afterrun.report import (
    inputs,
    lateness,
    links,
    nights,
    operators,
    partitions,
    step_time,
    verdict,
)
from afterrun.report.parts import Section
from afterrun.report.places import Places
from afterrun.report.rendering import write_page
from afterrun.report.scripts import scripts
from afterrun.store import database, runs


def write_report(store: Path, run_id: int, path: Path) -> None:
    """It reads no per-operator rows, so a pruned run has the same report."""
    with database.reading(store) as connection:
        run = runs.load_run(connection, run_id)
        places = Places(connection, run_id)
        key_figures = list(verdict.key_figures(connection, run_id, places))
        coverage = verdict.coverage(connection, run_id)
        sections = _sections(connection, run, places)
    write_page(
        "report.html",
        path,
        run=run,
        key_figures=key_figures,
        entries=verdict.entries(run.findings),
        coverage=coverage,
        sections=sections,
        scripts=scripts() if any(section.charts for section in sections) else None,
    )


def _sections(connection: Connection, run: runs.Run, places: Places) -> list[Section]:
    ranks = summary.rank_summaries(connection, run.run_id)
    possible = [
        step_time.section(ranks, summary.stage_summaries(connection, run.run_id), places),
        links.section(summary.link_summaries(connection, run.run_id), places),
        lateness.section(ranks, places),
        operators.section(summary.op_kind_summaries(connection, run.run_id)),
        nights.section(connection, run.run_id),
        partitions.section(connection, run.run_id),
        inputs.launch_section(connection, run),
        inputs.capture_section(connection, run, places),
    ]
    return [section for section in possible if section]

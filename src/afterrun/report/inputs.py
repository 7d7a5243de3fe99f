"""What the run was made of: its launch settings, and the capture chosen for each rank."""

import os
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from afterrun.core.findings import counted
from afterrun.report.parts import Cell, Marked, Section, Table, table
from afterrun.report.places import Places
from afterrun.report.rendering import moment
from afterrun.store.runs import Run
from afterrun.store.tables.launch import launch_variable
from afterrun.store.tables.profiles import capture
from afterrun.store.tables.runs import by_run, run_result


def launch_section(connection: Connection, run: Run) -> Section | None:
    query = by_run(launch_variable).where(run_result.c.run_id == run.run_id)
    if not (variables := connection.execute(query.order_by("name")).all()):
        return None
    rows = [row for row in variables if not row.is_default]
    faulted = {it.subject.get("variable") for it in run.findings if it.severity == "error"}
    rows.sort(key=lambda row: row.name not in faulted)
    listing = table(
        "",
        {
            "Variable": [
                Marked(row.name, "invalid", "A finding names it")
                if row.name in faulted
                else row.name
                for row in rows
            ],
            "Value": [Marked("not kept", "quiet") if it.value is None else it.value for it in rows],
            "Default": [row.default_value for row in rows],
            "Set in": [row.source.replace(f"{run.folder}/", "") for row in rows],
        },
        shown=20,
    )
    lead = f"Not at their defaults: {len(rows):,} of {counted(len(variables), 'known variable')}."
    return Section("launch", "Launch settings", lead, below=[listing])


def capture_section(connection: Connection, run: Run, places: Places) -> Section | None:
    query = by_run(capture).where(run_result.c.run_id == run.run_id)
    if not (rows := connection.execute(query.order_by(capture.c.rank.nulls_last())).all()):
        return None
    folder = os.path.commonpath([os.path.dirname(row.path) for row in rows])

    def listing(caption: str, rows: Sequence[Any]) -> Table:
        columns: dict[str, Sequence[Cell]] = {
            "Rank": [_rank_cell(row.rank, row.is_chosen, places) for row in rows],
            "Capture": [row.path.removeprefix(folder).lstrip("/") for row in rows],
            "Form": [f"{row.format}, {row.form}" for row in rows],
            "Made": [row.captured_at and moment(row.captured_at) for row in rows],
            "Why": [row.reason for row in rows],
        }
        return table(caption, columns, shown=6)

    chosen = sorted((row for row in rows if row.is_chosen), key=lambda row: row.rank in places.read)
    others = [row for row in rows if not row.is_chosen]
    lead = f"{counted(len(rows), 'capture')} in {folder}; {len(chosen):,} chosen."
    tables = [listing("Chosen" if others else "", chosen), listing("Passed over", others)]
    return Section("captures", "Captures", lead, below=tables)


def _rank_cell(rank: int | None, is_chosen: bool, places: Places) -> Cell:
    if is_chosen and rank not in places.read:
        return Marked(f"{rank}, not read", "invalid")
    return None if rank is None else str(rank)

"""What the run was made of: its launch settings, and the capture chosen for each rank."""

from sqlalchemy import Connection

from afterrun.core.findings import counted
from afterrun.report.parts import Marked, Section, table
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
            "Set in": [_within(run, row.source) for row in rows],
        },
        shown=20,
    )
    lead = f"{len(rows):,} of {counted(len(variables), 'known variable')} set to other than the default."
    return Section("launch", "Launch settings", lead, below=[listing])


def capture_section(connection: Connection, run: Run, places: Places) -> Section | None:
    rows = list(connection.execute(by_run(capture).where(run_result.c.run_id == run.run_id)))
    if not rows:
        return None
    uses = [
        (Marked("passed over", "quiet"), 1, row)
        if not row.is_chosen
        else ("read", 2, row)
        if row.rank in places.read
        else (Marked("not read", "invalid"), 0, row)
        for row in rows
    ]
    uses.sort(key=lambda it: (it[1], it[2].rank is None, it[2].rank))
    rows = [row for *_, row in uses]
    listing = table(
        "",
        {
            "Rank": [None if row.rank is None else str(row.rank) for row in rows],
            "Capture": [_within(run, row.path) for row in rows],
            "Form": [f"{row.format}, {row.form}" for row in rows],
            "Made": [row.captured_at and moment(row.captured_at) for row in rows],
            "Use": [use for use, *_ in uses],
            "Why": [row.reason for row in rows],
        },
        shown=8,
    )
    chosen = sum(row.is_chosen for row in rows)
    lead = f"{chosen:,} chosen of {counted(len(rows), 'capture')}."
    return Section("captures", "Captures", lead, below=[listing])


def _within(run: Run, path: str) -> str:
    return path.removeprefix(f"{run.folder}/")

"""Jobs, their runs, and the stage results that runs are made of.

A run is a set of stage results. A stage whose input did not change keeps its result, which then
belongs to several runs; the views hide that by showing its rows under each `run_id`.
"""

from typing import Any

from sqlalchemy import Boolean, Column, Float, ForeignKey, Integer, Select, Table, Text, select
from sqlalchemy.sql import ColumnElement

from afterrun.store.tables.base import View, column, derived, metadata, result_table

job = Table(
    "job",
    metadata,
    Column("job_id", Integer, primary_key=True, comment="Tells apart jobs of the same name"),
    Column("identity", Text, nullable=False, unique=True),
    column("name", Text, "The job's name"),
)

run = Table(
    "run",
    metadata,
    Column("run_id", Integer, primary_key=True, comment="The run"),
    Column("job_id", Integer, ForeignKey("job.job_id"), nullable=False, index=True),
    column("folder", Text, "What was analysed"),
    column("fingerprint", Text, "Digest of the inputs, the options and the version"),
    column("status", Text, "`ok`, `warning` or `failed`: the worst finding"),
    column("analysed_at", Text, "When the run was stored, ISO 8601 in UTC"),
    column("afterrun_version", Text, "The version that made the run"),
    sqlite_autoincrement=True,
)

result = Table(
    "result",
    metadata,
    Column("result_id", Integer, primary_key=True),
    column("stage", Text, "The stage: `launch`, `profiles`, `partitions`, `diagnosis` and so on"),
    Column("fingerprint", Text, nullable=False, unique=True),
    column("is_reusable", Boolean, "False if a worker was lost, so that the stage is done again"),
    column("is_pruned", Boolean, "Whether the per-operator rows were dropped"),
)

run_result = Table(
    "run_result",
    metadata,
    Column("run_id", Integer, ForeignKey("run.run_id"), primary_key=True, comment="The run"),
    Column("result_id", Integer, ForeignKey("result.result_id"), primary_key=True, index=True),
    sqlite_with_rowid=False,
)

finding = result_table(
    "finding",
    column("code", Text, "The kind of finding"),
    column("severity", Text, "`info`, `warning` or `error`"),
    column("message", Text, "What was found, with the evidence"),
    column("advice", Text, "What to do next"),
    column("subject", Text, "What it is about, as a JSON object"),
    column("cost_low_ms", Float, "Step time lost, at least", optional=True),
    column("cost_high_ms", Float, "Step time lost, at most", optional=True),
)

stage_check = result_table(
    "stage_check",
    column("name", Text, "What there was to check"),
    column("is_made", Boolean, "Whether the check was made; the findings say how it went"),
    column("note", Text, "Its extent, or why it was not made"),
)


def by_run(table: Table, *columns: ColumnElement[Any]) -> Select[Any]:
    """Rows of a result table under each run that they belong to; all its columns by default."""
    own = [c for c in table.columns if c.name not in ("result_id", "position")]
    return select(run_result.c.run_id, *(columns or own)).join_from(
        run_result, table, run_result.c.result_id == table.c.result_id
    )


def _with_stage(table: Table) -> Select[Any]:
    joined = by_run(table).join(result, result.c.result_id == table.c.result_id)
    return joined.add_columns(result.c.stage)


def views() -> list[View]:
    runs = select(
        run.c.run_id,
        derived(job.c.name, "job", job.c.name.comment),
        job.c.job_id,
        *run.c["status", "folder", "analysed_at", "afterrun_version"],
    ).join_from(run, job)
    return [
        View("runs", "run", runs),
        View("findings", "finding", _with_stage(finding)),
        View("checks", "check, made or not", _with_stage(stage_check)),
    ]

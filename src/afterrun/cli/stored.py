"""Commands that work on the store."""

import csv
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

from afterrun.cli import output
from afterrun.cli.history import compare, history
from afterrun.cli.options import DEFAULTS, Common
from afterrun.core.errors import AfterrunError
from afterrun.core.findings import counted, named

if TYPE_CHECKING:
    from afterrun.store.runs import Run

RunId = Annotated[int | None, Parameter(name="--run", help="By default, the run analysed last.")]

_MOST_TABLE_ROWS = 500
# Findings by which the files that we write hold less than the whole job.
_GAPS = (
    "incomplete-capture",
    "missing-ranks",
    "partial-analysis",
    "unparsed-capture",
    "unreadable-file",
)
_NOT_NEGATIVE = validators.Number(gte=0)


def report(
    *,
    run_id: RunId = None,
    out: Annotated[Path, Parameter(name=["--output", "-o"], help="The HTML file to write.")],
    common: Common = DEFAULTS,
) -> int:
    """Write a run's report: one HTML file that needs no network."""
    from afterrun.report.page import write_report

    run = _load(common, run_id)
    write_report(common.store_file, run.run_id, out.absolute())
    return _wrote(run, out, common)


def query(
    sql: Annotated[str, Parameter(help="One SELECT over the views.")],
    /,
    *,
    form: Annotated[
        Literal["table", "csv", "json"], Parameter(name="--format", help="table, csv or json.")
    ] = "table",
    common: Common = DEFAULTS,
) -> int:
    """Run read-only SQL on the store."""
    from afterrun.store.query import query_rows

    if form == "table" and not common.json:
        with query_rows(common.store_file, sql) as (columns, rows):
            first = list(islice(rows, _MOST_TABLE_ROWS + 1))
        output.show_table(columns, first[:_MOST_TABLE_ROWS])
        if len(first) > _MOST_TABLE_ROWS:
            print(f"Only the first {_MOST_TABLE_ROWS} rows. --format csv gives them all.")
        return 0
    # Spooled, so that a slow reader of our output does not keep the store from writers.
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as spool:
        with query_rows(common.store_file, sql) as (columns, rows):
            (_write_json if common.json or form == "json" else _write_csv)(spool, columns, rows)
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)
    return 0


def export(
    *,
    run_id: RunId = None,
    out: Annotated[
        Path, Parameter(name=["--output_path", "--output", "-o"], help="The folder to write into.")
    ],
    form: Annotated[
        Literal["cluster", "text", "db", "parquet"],
        Parameter(
            name=["--format", "--export_type", "--export-type"],
            help="cluster_analysis_output/ in the form of the input (cluster), as text or as db;"
            " or a Parquet file for each view.",
        ),
    ] = "cluster",
    common: Common = DEFAULTS,
) -> int:
    """Write a stored run as msprof-analyze's output, or as Parquet."""
    run = _load(common, run_id)
    if form == "parquet":
        from afterrun.export.tables import write_parquet

        write_parquet(common.store_file, run.run_id, out)
        return _wrote(run, out, common)

    from afterrun.export.cluster import write_cluster_output

    asked = "input" if form == "cluster" else form
    written = write_cluster_output(common.store_file, run.run_id, out, asked, common.workers)
    return _wrote(run, written, common)


def prune(
    *,
    older_than_days: Annotated[
        float | None, Parameter(help="Runs analysed this long ago.", validator=_NOT_NEGATIVE)
    ] = None,
    keep_last: Annotated[
        int | None, Parameter(help="Spare each job's latest N runs.", validator=_NOT_NEGATIVE)
    ] = None,
    job: Annotated[str, Parameter(help="Only the job of this name.")] = "",
    dry_run: Annotated[bool, Parameter(help="Say what would go, and drop nothing.")] = False,
    common: Common = DEFAULTS,
) -> int:
    """Drop old per-operator rows and work files. Findings and summaries stay."""
    from afterrun.jobs import retention

    if older_than_days is None and keep_last is None:
        raise AfterrunError("Say what to prune: --older-than-days N, --keep-last N, or both.")
    limits = (older_than_days or 0, keep_last or 0)
    pruned = retention.prune(common.store_file, *limits, job, dry_run=dry_run)
    if common.json:
        output.print_json(output.as_json([]) | asdict(pruned))
    elif pruned.run_ids:
        rows = counted(pruned.operator_count, "operator row")
        print(f"{'Would drop' if dry_run else 'Dropped'} {rows} of {named('run', pruned.run_ids)}.")
    else:
        print("Nothing to prune.")
    return 0


def _load(common: Common, run_id: int | None) -> "Run":
    from afterrun.store import database, runs

    with database.reading(common.store_file) as connection:
        return runs.load_run(connection, run_id)


def _wrote(run: "Run", path: Path, common: Common) -> int:
    """Writing a file of a failed run is no failure, so the status is 0."""
    if common.json:
        output.print_json(output.run_as_json(run) | {"output": path.absolute()})
    else:
        output.show_findings([finding for finding in run.findings if finding.code in _GAPS])
        print(output.plain(f"{output.headline(run)} Wrote {path}"))
    return 0


def _write_csv(file: IO[str], columns: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    def as_text(value: Any) -> Any:
        """A spreadsheet would run text that begins like a formula."""
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows(map(as_text, row) for row in rows)


def _write_json(file: IO[str], columns: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    import msgspec

    if repeated := {name for name in columns if columns.count(name) > 1}:
        raise AfterrunError(f"Two columns are called {min(repeated)}. Rename one with AS.")
    file.write(f'{{"columns": {json.dumps(columns)}, "rows": [')
    for count, row in enumerate(rows):
        record = msgspec.json.encode(dict(zip(columns, row, strict=True))).decode()
        file.write(f"{',' if count else ''}\n{record}")
    file.write("\n]}\n")


COMMANDS = (report, history, compare, query, export, prune)

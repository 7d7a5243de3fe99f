"""The database form of `cluster_analysis_output/`. Operator rows never leave SQLite."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, text
from sqlalchemy.exc import OperationalError

from afterrun.core.errors import AfterrunError
from afterrun.export import cluster_sql as sql
from afterrun.export.groups import GroupUse, Members, StepRow
from afterrun.profiles.ascend_records import STEP_COLUMNS
from afterrun.store import bulk, database

Tables = dict[str, list[tuple[Any, ...]]]  # declaration -> rows

DATABASE = "cluster_analysis.db"
APPLICATION_ID = b"aftr"  # in the file's header, by which we know our own output again


def write_database(
    path: Path, store: Path, result_id: int, uses: list[GroupUse], steps: list[StepRow]
) -> None:
    """A table with no rows is left out, as its readers expect."""
    with database.reading(store) as connection, ThreadPoolExecutor(1) as meanwhile:
        totals = meanwhile.submit(_totals, store, result_id)
        try:
            _copy(connection, path, result_id)
            _append(connection, totals.result() | _small_tables(uses, steps))
            connection.commit()
        except OperationalError as error:  # or the store, whose connection this is, is blamed
            advice = "Check the free space there."
            raise AfterrunError(f"Cannot write {DATABASE}: {error.orig}. {advice}") from error


def _copy(connection: Connection, path: Path, result_id: int) -> None:
    run = connection.exec_driver_sql
    run("ATTACH ? AS out", (path.as_uri(),))
    run("PRAGMA out.page_size = 16384")
    run(f"PRAGMA out.application_id = {int.from_bytes(APPLICATION_ID)}")
    for declaration, *queries in (
        sql.TIME,
        sql.BANDWIDTH,
        sql.MATRIX,
        sql.HOSTS,
        sql.DEVICES,
        sql.BASE_INFO,
    ):
        table = f"out.{declaration.split()[0]}"
        run(f"CREATE TABLE out.{declaration}")
        for query in queries:
            connection.execute(text(f"INSERT INTO {table} {query}"), {"result_id": result_id})
        if not run(f"SELECT 1 FROM {table} LIMIT 1").all():
            run(f"DROP TABLE {table}")


def _append(connection: Connection, tables: Tables) -> None:
    for declaration, rows in tables.items():
        if rows:
            connection.exec_driver_sql(f"CREATE TABLE IF NOT EXISTS out.{declaration}")
            marks = ", ".join("?" * len(rows[0]))
            insert = f"INSERT INTO out.{declaration.split()[0]} VALUES ({marks})"
            connection.exec_driver_sql(insert, rows)


def _totals(store: Path, result_id: int) -> Tables:
    """On a connection of its own, since summing takes as long as copying."""
    queries = {sql.TIME[0]: sql.TIME_TOTALS, sql.BANDWIDTH[0]: sql.BANDWIDTH_TOTALS}
    with database.reading(store) as connection:
        return {
            declaration: list(bulk.tuples(connection, text(query), result_id=result_id))
            for declaration, query in queries.items()
        }


def _small_tables(uses: list[GroupUse], steps: list[StepRow]) -> Tables:
    values = ", ".join(f"{column} NUMERIC" for _, column in STEP_COLUMNS.values())
    return {
        "CommunicationGroupMapping (type TEXT, rank_set TEXT, group_name TEXT, group_id TEXT,"
        " pg_name TEXT)": [
            (use.family, _listed(use.members), use.group_key or "", use.group_id, use.parallel_name)
            for use in uses
        ],
        f'ClusterStepTraceTime (step TEXT, type TEXT, "index" TEXT, {values},'
        " dp_index INTEGER, pp_index INTEGER, tp_index INTEGER)": list(map(_step_row, steps)),
    }


def _listed(members: Members) -> str:
    return f"({','.join(map(str, members))})"


def _step_row(row: StepRow) -> tuple[Any, ...]:
    values = (*row.values[:-1], row.values[-1] or 0)
    if isinstance(row.ranks, int):
        return row.step, "rank", row.ranks, *values, *(row.parallel_indexes or (0, 0, 0))
    return row.step, "stage", _listed(row.ranks), *values, "NA", "NA", "NA"

"""The database form of `cluster_analysis_output/`. Operator rows never leave SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afterrun.core.errors import AfterrunError
from afterrun.export import cluster_sql as sql
from afterrun.export.groups import GroupUse, Members, StepRow
from afterrun.profiles.ascend_records import STEP_COLUMNS
from afterrun.store import bulk, database

Tables = dict[str, list[tuple[Any, ...]]]  # declaration -> rows

DATABASE = "cluster_analysis.db"
APPLICATION_ID = b"aftr"  # in the file's header, by which we know our own output again


@dataclass(frozen=True)
class Part:
    """The rows of one query, which a worker puts in a file of their own."""

    store: Path
    result_id: int
    declaration: str
    query: str
    path: Path

    @property
    def table(self) -> str:
        return self.declaration.split()[0]


def plan_parts(store: Path, result_id: int, folder: Path) -> list[Part]:
    tables = (sql.BANDWIDTH, sql.TIME, sql.MATRIX, sql.HOSTS, sql.DEVICES, sql.BASE_INFO)
    return [
        Part(store, result_id, declaration, query, folder / f"{declaration.split()[0]}{number}")
        for declaration, *queries in tables
        for number, query in enumerate(queries)
    ]


def write_part(part: Part) -> Part:
    part.path.unlink(missing_ok=True)  # what a killed worker left of it
    with database.reading(part.store) as connection, _writing():
        store = bulk.driver(connection)
        store.execute("ATTACH ? AS part", (part.path.as_uri(),))
        store.execute("PRAGMA part.page_size = 16384")
        store.execute(f"CREATE TABLE part.{part.declaration}")
        store.execute(f"INSERT INTO part.{part.table} {part.query}", {"result_id": part.result_id})
        store.commit()
    return part


def join_parts(
    path: Path, parts: Iterator[Part], uses: list[GroupUse], steps: list[StepRow]
) -> None:
    """A table with no rows is left out, as its readers expect."""
    with _writing(), closing(sqlite3.connect(path, isolation_level=None, uri=True)) as out:
        out.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            f" PRAGMA application_id = {int.from_bytes(APPLICATION_ID)};"
        )
        for part in parts:
            out.execute("ATTACH ? AS part", (part.path.as_uri(),))
            if out.execute(f"SELECT 1 FROM part.{part.table} LIMIT 1").fetchall():
                out.execute(f"CREATE TABLE IF NOT EXISTS main.{part.declaration}")
                out.execute(f"INSERT INTO main.{part.table} SELECT * FROM part.{part.table}")
            out.execute("DETACH part")
            part.path.unlink()
        out.execute("BEGIN")
        for declaration, rows in _small_tables(uses, steps).items():
            if rows:
                out.execute(f"CREATE TABLE {declaration}")
                marks = ", ".join("?" * len(rows[0]))
                out.executemany(f"INSERT INTO {declaration.split()[0]} VALUES ({marks})", rows)
        out.execute("COMMIT")


@contextmanager
def _writing() -> Iterator[None]:
    """Or the store, on whose connection a part is written, would be blamed for a full disk."""
    try:
        yield
    except sqlite3.OperationalError as error:
        advice = "Check the free space there."
        raise AfterrunError(f"Cannot write {DATABASE}: {error}. {advice}") from error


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

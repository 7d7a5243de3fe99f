"""Rows too many for SQLAlchemy to handle one by one: they go through the driver here."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Connection, Executable

from afterrun.store.tables.base import metadata

# SQLite attaches ten files at most, and cannot let go of one inside a transaction.
MOST_SHARDS = 10


def driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def tuples(
    connection: Connection, query: Executable, **parameters: Any
) -> Iterator[tuple[Any, ...]]:
    """A query's rows as the driver gives them: no row objects, and 0 or 1 for a Boolean."""
    return cast(Iterator[tuple[Any, ...]], connection.execute(query, parameters).cursor)


def attach(database: sqlite3.Connection, shards: Sequence[Path]) -> None:
    attached = {name for (name,) in database.execute("SELECT name FROM pragma_database_list")}
    for number, shard in enumerate(shards):
        if f"shard{number}" not in attached:
            # As immutable, they take no part in locking or in the commit.
            database.execute(
                f"ATTACH ? AS shard{number}", (f"{shard.as_uri()}?mode=ro&immutable=1",)
            )


def merge(connection: Connection, result_id: int, shard_count: int) -> None:
    """Copy the attached shards into the tables of the same names."""
    database = driver(connection)
    for name in _tables(database, "shard0"):
        columns = ", ".join(row[1] for row in database.execute(f"PRAGMA shard0.table_info({name})"))
        is_numbered = "position" in metadata.tables[name].columns
        # One statement for all shards: after each, this thread must win Python's lock again.
        selects = (
            f"SELECT {result_id}, {f'rowid + {number << 32}, ' * is_numbered}{columns}"
            f" FROM shard{number}.{name}"
            for number in range(shard_count)
        )
        into = f"main.{name} (result_id, {'position, ' * is_numbered}{columns})"
        database.execute(f"INSERT INTO {into} {' UNION ALL '.join(selects)}")


def _tables(database: sqlite3.Connection, schema: str) -> list[str]:
    query = f"SELECT name FROM {schema}.sqlite_master WHERE type = 'table'"
    return [name for (name,) in database.execute(query)]

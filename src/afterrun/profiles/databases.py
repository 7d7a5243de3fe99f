"""Opening a profiler's SQLite file without touching it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from afterrun.core.errors import UnreadableFileError, reading


def attach(connection: sqlite3.Connection, path: Path) -> set[str]:
    """Attach `path` as `source`, and name its tables. Views are left out: one could run forever."""
    with path.open("rb") as file:  # SQLite would not say why it cannot open a file
        if not file.read(1):
            raise ValueError("it is empty")
    log = path.with_name(f"{path.name}-wal")
    if log.exists() and log.stat().st_size:
        advice = "Let the profiler finish, or open and close the file once with sqlite3."
        raise UnreadableFileError(path, f"part of its data is still in {log.name}", advice)
    # As immutable, it takes no lock and leaves no journal in a folder that is not ours.
    connection.execute("ATTACH ? AS source", (f"{path.as_uri()}?mode=ro&immutable=1",))
    # SQLite reads the missing end of a last page as zeros, and reports nothing.
    if path.stat().st_size % connection.execute("PRAGMA source.page_size").fetchone()[0]:
        raise ValueError("it is cut short")
    query = "SELECT name FROM source.sqlite_master WHERE type = 'table' AND rootpage > 0"
    return {name for (name,) in connection.execute(query)}


@contextmanager
def opened(path: Path) -> Iterator[tuple[sqlite3.Connection, set[str]]]:
    with reading(path, sqlite3.Error), closing(sqlite3.connect(":memory:", uri=True)) as connection:
        yield connection, attach(connection, path)


def columns_of(connection: sqlite3.Connection, table: str) -> set[str]:
    return {row[1] for row in connection.execute(f"PRAGMA source.table_info({table})")}

"""Running a user's own SQL, with no way to write."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from afterrun.core.errors import AfterrunError
from afterrun.store import bulk, database, schema

_READS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}


@contextmanager
def query_rows(store: Path, sql: str) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """Column names and rows. Writers wait while the block runs, so keep it short."""
    with database.reading(store) as connection:
        driver = bulk.driver(connection)
        driver.execute("PRAGMA query_only = ON")
        driver.set_authorizer(_authorize)
        driver.set_progress_handler(lambda: None, 100_000)  # lets Ctrl-C into a long query
        try:
            cursor = driver.execute(sql)
            if cursor.description is None:
                raise AfterrunError("The query is empty. Try: SELECT * FROM runs")
            yield [column[0] for column in cursor.description], cursor
        except (sqlite3.Error, ValueError) as error:
            if str(error) == "interrupted":
                raise KeyboardInterrupt from None
            views = ", ".join(view.name for view in schema.views())
            advice = f"Give one SELECT over the views: {views}."
            raise AfterrunError(f"The query failed: {str(error).rstrip('.')}. {advice}") from error
        finally:
            driver.set_authorizer(None)


def _authorize(action: int, first: str | None, *_: object) -> int:
    is_description = action == sqlite3.SQLITE_PRAGMA and first in ("table_info", "table_list")
    # Table-valued functions such as json_each declare themselves by "updating" the catalogue.
    is_declaration = action == sqlite3.SQLITE_UPDATE and first == "sqlite_master"
    return (
        sqlite3.SQLITE_OK
        if action in _READS or is_description or is_declaration
        else sqlite3.SQLITE_DENY
    )

"""Transactions on the store.

It uses SQLite's rollback journal, since a write-ahead log is unsafe on a network disk. A writer
therefore has the file to itself, and everyone else waits their turn.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, NullPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from afterrun.core.errors import AfterrunError
from afterrun.store import bulk, schema
from afterrun.store.location import private_folder

log = logging.getLogger(__name__)

# The statements that take each lock.
_TO_READ, _TO_WRITE = "SELECT count(*) FROM sqlite_master", "BEGIN EXCLUSIVE"
_PATIENCE_S = 3600
_ADVICE = {
    "SQLITE_FULL": "Free some space there, or use `afterrun prune`. The store is as it was.",
    "SQLITE_IOERR": "Check the disk and its free space. The store is as it was.",
    "SQLITE_NOTADB": "Give --store another file.",
    "SQLITE_CORRUPT": "Restore it from a backup, or give --store another file.",
    "SQLITE_CANTOPEN": "Check the path and its permissions.",
    "SQLITE_READONLY": "Check the permissions of the file and its folder.",
    "SQLITE_BUSY": "Another process has held it for an hour. End that process.",
}


def _escape_stray_bytes(*args: Any) -> tuple[str, Any]:
    """File names need not be UTF-8, but text in SQLite must be."""

    def clean(value: Any) -> Any:
        if isinstance(value, str) and not value.isascii():
            return value.encode(errors="backslashreplace").decode()
        return type(value)(map(clean, value)) if type(value) in (list, tuple) else value

    statement, parameters = args[2:4]
    return statement, clean(parameters)


def has_content(path: Path) -> bool:
    if not path.exists():
        return False
    with _transaction(path, _TO_READ) as connection:
        return schema.revision_of(connection, path) is not None


@contextmanager
def reading(path: Path) -> Iterator[Connection]:
    """One consistent view of the store."""
    if not has_content(path):
        raise AfterrunError(f"There is no store at {path}. Analyse a job first, or give --store.")
    with _transaction(path, _TO_READ) as connection:
        if schema.revision_of(connection, path) == schema.REVISION:
            yield connection
            return
    with writing(path) as connection:
        yield connection


@contextmanager
def writing(path: Path, shards: Sequence[Path] = ()) -> Iterator[Connection]:
    """A transaction that is kept whole or not at all. `shards` are attached for `bulk.merge`."""
    if not path.exists():
        private_folder(path.parent)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    with _transaction(path, _TO_WRITE, shards) as connection:
        schema.bring_up_to_date(connection, path)
        yield connection
        connection.commit()


@contextmanager
def _transaction(path: Path, locking: str, shards: Sequence[Path] = ()) -> Iterator[Connection]:
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(path, timeout=0.25, isolation_level=None, uri=True)

    engine = create_engine("sqlite://", creator=connect, poolclass=NullPool)
    event.listen(engine, "before_cursor_execute", _escape_stray_bytes, retval=True)
    try:
        with engine.connect() as opened:
            opened.begin()
            _wait_for(bulk.driver(opened), locking, shards, path)
            yield opened
    except (DBAPIError, sqlite3.Error) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        kind = "_".join(getattr(cause, "sqlite_errorname", "").split("_")[:2])
        if kind not in _ADVICE:
            raise
        # After a failed write, SQLite leaves it to the next reader to undo that from the journal.
        if locking == _TO_WRITE:
            with suppress(sqlite3.Error), closing(connect()) as reader:
                reader.execute(_TO_READ)
        raise AfterrunError(f"Cannot use the store {path}: {cause}. {_ADVICE[kind]}") from error


def _wait_for(driver: sqlite3.Connection, locking: str, shards: Sequence[Path], path: Path) -> None:
    """Begin, with the lock in hand. Short waits in a loop let Ctrl-C through."""
    started = time.monotonic()
    while True:
        try:
            if locking != _TO_WRITE and not driver.in_transaction:
                driver.execute("BEGIN")
            elif locking == _TO_WRITE and not path.stat().st_size:
                # Only a new file takes these. Vacuuming is what lets pruning give space back.
                driver.executescript("PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL;")
            bulk.attach(driver, shards)
            driver.execute(locking).fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            if time.monotonic() - started > _PATIENCE_S:
                raise
            log.debug("Waiting for another process to finish with %s", path)

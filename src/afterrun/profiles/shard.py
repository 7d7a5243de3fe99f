"""A worker's own small database, in which readers put their rows for the store to merge.

Its tables are made from the model's named tuples, so workers need no SQLAlchemy.
"""

import errno
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from msgspec import DecodeError

from afterrun.core.errors import UnreadableFileError, reading
from afterrun.core.findings import Finding
from afterrun.profiles.ascend_records import ON_HOST_TRANSPORTS
from afterrun.profiles.model import Link, Mode, Op, OpTraffic, Series, StepTime

# Row type -> table, and the key that orders its rows as the store will want them.
_TABLES: dict[Any, tuple[str, str]] = {
    StepTime: ("step_time", ""),
    Link: ("link", ""),
    Op: ("op", "rank, series, op_index"),
    OpTraffic: ("op_traffic", "rank, series, op_index, transport, packet_mb"),
}
_TABLE_NAMES = ("op_series", *(table for table, _ in _TABLES.values()))
_SQL_TYPES = {int: "INTEGER", bool: "INTEGER", float: "REAL", str: "TEXT"}
_ROWS_PER_STATEMENT = 50  # binding many rows at once halves the cost of each
_SUMMED = ("elapse_ms", "transit_ms", "wait_ms", "synchronization_ms", "idle_ms")

_SAME_OP = "rank = own.rank AND series = own.series AND op_index = own.op_index"
# After these, the rows that are no repeats hold each byte once.
_COUNT_ONCE = (
    f"""UPDATE op_traffic AS own SET is_repeat = 1
    WHERE rank = ?1 AND (series, op_index, transport) IN (
        SELECT series, op_index, transport FROM op_traffic WHERE rank = ?1
        GROUP BY series, op_index, transport HAVING count(*) > 1
    ) AND packet_mb > (
        SELECT min(packet_mb) FROM op_traffic WHERE {_SAME_OP} AND transport = own.transport)""",
    # The profiler's SDMA repeats the other transports inside a host. Keep only what it adds.
    f"""UPDATE op_traffic AS own SET (size_mb, transit_ms) = (
        SELECT own.size_mb - total(size_mb), own.transit_ms - total(transit_ms) FROM op_traffic
        WHERE {_SAME_OP} AND transport IN {ON_HOST_TRANSPORTS} AND NOT is_repeat)
    WHERE rank = ? AND transport = 'SDMA'""",
    "DELETE FROM op_traffic WHERE rank = ? AND transport = 'SDMA' AND size_mb < 1e-7",
)


def _declaration(name: str, annotation: Any) -> str:
    kind, *optional = get_args(annotation) or (annotation,)
    return f"{name} {_SQL_TYPES[kind]}{'' if optional else ' NOT NULL'}"


def _columns(row_type: Any) -> str:
    return ", ".join(_declaration(*field) for field in row_type.__annotations__.items())


@contextmanager
def open_shard(path: Path) -> Iterator[sqlite3.Connection]:
    """The shard at `path`. It is scratch, so nothing is made durable."""
    try:
        with closing(sqlite3.connect(path, isolation_level=None, uri=True)) as shard:
            shard.executescript(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;"
                " PRAGMA temp_store = MEMORY; PRAGMA locking_mode = EXCLUSIVE;"
            )
            yield shard
    except sqlite3.Error as error:
        _raise_if_disk_failed(error, path)
        raise


def create_tables(shard: sqlite3.Connection) -> None:
    for row_type, (table, key) in _TABLES.items():
        keyed = f", PRIMARY KEY ({key})) WITHOUT ROWID" if key else ")"
        shard.execute(f"CREATE TABLE {table} (rank INTEGER, {_columns(row_type)}{keyed}")
    shard.execute("CREATE INDEX step_time_by_rank ON step_time (rank)")
    for end in ("src_rank", "dst_rank"):  # filled in once all ranks are read
        shard.execute(f"ALTER TABLE link ADD COLUMN {end} INTEGER")
    shard.execute("ALTER TABLE op_traffic ADD COLUMN is_repeat INTEGER DEFAULT 0")
    shard.execute(
        f"CREATE TABLE op_series (rank INTEGER, series INTEGER, {_columns(Series)},"
        f" op_count, {', '.join(_SUMMED)}, PRIMARY KEY (rank, series)) WITHOUT ROWID"
    )


def keep_only_step(shard: sqlite3.Connection, step: int) -> None:
    for table in ("step_time", "link", "op_series"):
        shard.execute(f"DELETE FROM {table} WHERE step IS NOT ?", (step,))
    for table in ("op", "op_traffic"):
        kept = f"SELECT 1 FROM op_series WHERE (rank, series) = ({table}.rank, {table}.series)"
        shard.execute(f"DELETE FROM {table} WHERE NOT EXISTS ({kept})")


def remove_rank(path: Path, rank: int) -> None:
    with open_shard(path) as shard:
        for table in _TABLE_NAMES:
            shard.execute(f"DELETE FROM {table} WHERE rank = ?", (rank,))


def fold(shards: Sequence[Path], most: int) -> list[Path]:
    """Append shards to their neighbours until at most `most` are left. Harmless to repeat."""
    stride = -(-len(shards) // most)
    for start in range(0, len(shards), stride):
        for other in filter(Path.exists, shards[start + 1 : start + stride]):
            copies = "".join(f"INSERT INTO {it} SELECT * FROM other.{it};" for it in _TABLE_NAMES)
            with open_shard(shards[start]) as first:
                first.execute("ATTACH ? AS other", (other.as_uri(),))
                first.executescript(f"BEGIN; {copies} COMMIT;")
            other.unlink()
    return list(shards[::stride])


def _raise_if_disk_failed(error: sqlite3.Error, path: Path | None = None) -> None:
    name = getattr(error, "sqlite_errorname", "")
    if name in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):
        raise OSError(errno.ENOSPC, "No space left for scratch files", path and str(path))
    if name == "SQLITE_IOERR_READ":
        raise OSError(errno.EIO, str(error))


@cache
def _insert_statement(row_type: Any, width: int, row_count: int) -> str:
    values = ", ".join([f"(?1{', ?' * width})"] * row_count)
    columns = ", ".join(row_type._fields[:width])
    return f"INSERT INTO {_TABLES[row_type][0]} (rank, {columns}) VALUES {values}"


class RankWriter:
    """Takes the rows of one rank."""

    def __init__(self, shard: sqlite3.Connection, rank: int, mode: Mode) -> None:
        self.shard = shard
        self.rank = rank
        self.wants_ops = mode != "communication_matrix"
        self.wants_links = mode != "communication_time"
        self.findings: list[Finding] = []
        self.transports: tuple[str, ...] = ()
        self._series: dict[Series, int] = {}

    def series(self, series: Series) -> int:
        return self._series.setdefault(series, len(self._series))

    def add(self, row_type: Any, rows: Sequence[tuple[Any, ...]]) -> None:
        """Rows of one of the model's types. Plain tuples of its first fields do too."""
        if rows:
            self.add_values(row_type, len(rows[0]), list(chain.from_iterable(rows)))

    def add_values(self, row_type: Any, width: int, values: list[Any]) -> None:
        """The first `width` fields of each row, end to end."""
        for start in range(0, len(values), width * _ROWS_PER_STATEMENT):
            some = values[start : start + width * _ROWS_PER_STATEMENT]
            statement = _insert_statement(row_type, width, len(some) // width)
            some.insert(0, self.rank)
            self.shard.execute(statement, some)

    def add_selected(self, row_type: Any, fields: Mapping[str, str], source: str) -> None:
        """Rows straight from an attached database: field -> expression."""
        table = f"main.{_TABLES[row_type][0]}"
        self.shard.execute(
            f"INSERT INTO {table} (rank, {', '.join(fields)})"
            f" SELECT {self.rank}, {', '.join(fields.values())} FROM {source}"
        )
        # Any column of SQLite can hold text, which sorts after every number.
        numeric = [name for name in fields if row_type.__annotations__[name] is not str]
        is_odd = " OR ".join(f"{name} > 1e18" for name in numeric)
        is_odd += " OR elapse_ms < 0" * ("elapse_ms" in fields)
        query = f"SELECT 1 FROM {table} WHERE rank = {self.rank} AND ({is_odd})"
        if self.shard.execute(query).fetchone():
            raise ValueError("a time or a size in it is not a number, or a duration is negative")

    @contextmanager
    def part(self, path: Path) -> Iterator[None]:
        """Keep the rows of the block if `path` proves sound; else note a finding and go on."""
        try:
            with reading(path, sqlite3.Error, DecodeError):
                try:
                    self.shard.execute("BEGIN")
                    yield
                    self.shard.execute("COMMIT")
                except sqlite3.Error as error:
                    _raise_if_disk_failed(error)
                    raise
                finally:
                    self.shard.rollback()
                    self._detach()
        except UnreadableFileError as error:
            self.findings.append(error.finding(rank=self.rank))

    def finish(self) -> frozenset[int]:
        """Count each byte once, and total the series. Returns the rank's steps."""
        timed = self.shard.execute("SELECT step FROM step_time WHERE rank = ?", (self.rank,))
        steps = {step for (step,) in timed} or {series.step for series in self._series}
        self.shard.execute("BEGIN")
        for statement in _COUNT_ONCE:
            self.shard.execute(statement, (self.rank,))
        self.shard.executemany(
            "INSERT INTO op_series SELECT ?1, ?2, ?3, ?4, ?5, ?6, * FROM (SELECT count(*) AS n,"
            f" {', '.join(f'sum({name})' for name in _SUMMED)} FROM op"
            " WHERE rank = ?1 AND series = ?2) WHERE n > 0",
            [(self.rank, number, *series) for series, number in self._series.items()],
        )
        self.shard.execute("COMMIT")
        return frozenset(step for step in steps if step is not None)

    def _detach(self) -> None:
        attached = "SELECT name FROM pragma_database_list WHERE name NOT IN ('main', 'temp')"
        for (name,) in self.shard.execute(attached).fetchall():
            self.shard.execute(f"DETACH {name}")

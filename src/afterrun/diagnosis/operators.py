"""Fetching the communication operators of one step, as flat arrays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, func, select

from afterrun.diagnosis.robust import Floats, Ints
from afterrun.diagnosis.timings import Timings, fetch_floats
from afterrun.store import bulk
from afterrun.store.tables.profiles import op, op_series

_MOST_STEPS = 10
_ENOUGH_OPERATORS = 100_000


class Series(NamedTuple):
    """A rank's operators of one kind in one group and step."""

    column: int
    rank: int
    number: int
    group_key: str | None
    op_kind: str
    is_p2p: bool
    op_count: int
    booked_wait_ms: float | None  # by the profiler


@dataclass(frozen=True)
class Operators:
    """One step's operators, series after series, each in the order in which they started."""

    series: Sequence[Series]
    first: Ints  # where each series begins, and last where all end
    series_of: Ints
    start_ms: Floats  # on the rank's own clock; NaN if any operator lacks it
    elapse_ms: Floats
    sequence: Floats | None  # only fetched if members of a group may have different operators
    peer_rank: Floats  # only fetched for sends and receives


def _step_count(connection: Connection, timings: Timings) -> int:
    """Step times carry the evidence across steps, so few steps of a large job's operators do."""
    if np.isnan(timings.work_ms).all():
        return _MOST_STEPS
    query = select(func.total(op_series.c.op_count)).where(
        op_series.c.result_id == timings.result_id
    )
    per_step = (connection.scalar(query) or 1) / len(timings.steps)
    return int(min(max(_ENOUGH_OPERATORS // per_step, 1), _MOST_STEPS))


def load_series(connection: Connection, timings: Timings) -> dict[int, list[Series]]:
    """By row of the matrices, for some typical steps."""
    rows = timings.typical_rows(_step_count(connection, timings))
    row_of = {timings.steps[row]: row for row in rows}
    names = ("step", "rank", "series", "group_key", "op_kind", "is_p2p", "op_count", "wait_ms")
    query = select(*op_series.c[names]).where(
        op_series.c.result_id == timings.result_id,
        op_series.c.step.in_(row_of) | op_series.c.step.is_(None),
        op_series.c.op_count > 0,
    )
    found: dict[int, list[Series]] = {}
    for step, *rest in bulk.tuples(connection, query.order_by(*op_series.primary_key)):
        if step in row_of:
            found.setdefault(row_of[step], []).append(Series(timings.column_of[rest[0]], *rest))
    return dict(sorted(found.items()))


def of_series(table: Any, result_id: int, series: Sequence[Series], *columns: Any) -> Any:
    """Rows of `op` or `op_traffic`, series after series: each is one range of the table's key."""
    keys = json.dumps([each.rank << 32 | each.number for each in series])
    wanted = func.json_each(keys).table_valued("value")
    return select(*columns).join_from(
        wanted,
        table,
        (table.c.result_id == result_id)
        & (table.c.rank == wanted.c.value.bitwise_rshift(32))
        & (table.c.series == wanted.c.value.bitwise_and(0xFFFFFFFF)),
        isouter=True,  # which binds SQLite to this order of its loops
    )


def load_operators(
    connection: Connection, result_id: int, series: Sequence[Series], *, is_marked: bool
) -> Operators:
    """Without marked steps, each rank's capture may begin at another operator."""

    def fetch(some: Sequence[Series], *columns: Any) -> Floats:
        return fetch_floats(connection, of_series(op, result_id, some, *columns)).T

    counts = [each.op_count for each in series]
    series_of = np.repeat(np.arange(len(series), dtype=np.int32), counts)
    start_us, elapse_ms = fetch(series, op.c.start_us, op.c.elapse_ms)
    is_alike = is_marked and not _counts_differ(series)
    sequence = None if is_alike else fetch(series, op.c.sequence)[0]
    peer_rank = np.full(len(series_of), np.nan, np.float32)
    is_p2p = np.repeat([bool(each.is_p2p) for each in series], counts)
    peer_rank[is_p2p] = fetch([each for each in series if each.is_p2p], op.c.peer_rank)[0]

    order: Any = slice(None)
    if np.isnan(start_us).any() or np.isnan(elapse_ms).any():
        start_us = np.full(len(series_of), np.nan)
    elif ((np.diff(start_us) < 0) & (np.diff(series_of) == 0)).any():
        order = np.lexsort((start_us, series_of))
    return Operators(
        series,
        np.cumsum([0, *counts]),
        series_of,
        start_us[order] / 1000,
        np.fmax(elapse_ms[order], 0).astype(np.float32),
        None if sequence is None else sequence[order],
        peer_rank[order],
    )


def _counts_differ(series: Sequence[Series]) -> bool:
    counts = {(s.group_key, s.op_kind, s.op_count) for s in series if not s.is_p2p}
    return len(counts) > len({count[:2] for count in counts})

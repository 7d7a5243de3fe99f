"""The profiler's own database, whose schema PyTorch, MindSpore, msprof and msmonitor share."""

import sqlite3
from bisect import bisect_right
from dataclasses import replace
from itertools import chain
from typing import Any

from afterrun.profiles.ascend_metadata import groups_in
from afterrun.profiles.ascend_names import group_hash, op_kind, sequence_of, series_of
from afterrun.profiles.model import Op, RankFacts, StepTime, step_from_totals
from afterrun.profiles.shard import RankWriter

_NAMED_OPS = "source.COMMUNICATION_OP AS o JOIN source.STRING_IDS AS name ON name.id = o.opName"
_TIMED = "typeof(startNs) = 'integer' AND typeof(endNs) = 'integer'"


def host_and_groups(connection: sqlite3.Connection, tables: set[str]) -> RankFacts:
    def first(table: str, columns: str, condition: str = "1") -> tuple[Any, ...]:
        query = f"SELECT {columns} FROM source.{table} WHERE {condition}"
        return (connection.execute(query).fetchone() if table in tables else None) or (None, None)

    uid, host = first("HOST_INFO", "CAST(hostUid AS TEXT), CAST(hostName AS TEXT)")
    device = first("RANK_DEVICE_MAP", "deviceId", "typeof(deviceId) = 'integer'")[0]
    groups = first("META_DATA", "CAST(value AS TEXT)", "name = 'parallel_group_info'")[0]
    facts = RankFacts(host, uid, device)
    return replace(facts, groups=groups_in(groups.encode())) if groups else facts


def read_ops(writer: RankWriter, tables: set[str]) -> None:
    """Operators with a start and a duration, which is all that this table tells."""
    steps = _steps(writer.shard, tables)
    starts_ns = [start_ns for start_ns, _, _ in steps]
    rows = writer.shard.execute(
        "SELECT CAST(name.value AS TEXT), CAST(grp.value AS TEXT), startNs, endNs"
        f" FROM {_NAMED_OPS} LEFT JOIN source.STRING_IDS AS grp ON grp.id = o.groupName"
        f" WHERE {_TIMED} AND name.value IS NOT NULL ORDER BY startNs"
    ).fetchall()
    keys = {group: group and (group if group.isdecimal() else group_hash(group))
            for group in {row[1] for row in rows}}  # fmt: skip
    ops = []
    for index, (name, group, start_ns, end_ns) in enumerate(rows):
        step = steps[max(bisect_right(starts_ns, start_ns) - 1, 0)][2] if steps else None
        series = writer.series(series_of(step, keys[group], name))
        elapse_ms = (end_ns - start_ns) / 1e6
        ops.append((series, index, name, sequence_of(name), start_ns / 1e3, elapse_ms))
    writer.add(Op, ops)


def step_times(
    connection: sqlite3.Connection, tables: set[str], *, by_step: bool
) -> list[StepTime]:
    """One row for the whole capture or, with `by_step`, one for each step that it marks."""
    import numpy as np

    from afterrun.profiles.intervals import busy, covered_us

    def spans_ns(query: str) -> Any:
        values = chain.from_iterable(connection.execute(query))
        spans = np.fromiter(values, np.int64).reshape(-1, 2)
        return spans[np.argsort(spans[:, 0])]

    has_tasks = {"TASK", "COMPUTE_TASK_INFO"} <= tables
    has_ops = {"COMMUNICATION_OP", "STRING_IDS"} <= tables
    connection.create_function("op_kind", 1, lambda name: op_kind(str(name)), deterministic=True)
    tasks = "source.TASK JOIN source.COMPUTE_TASK_INFO USING (globalTaskId)"
    sources = [
        (has_tasks, f"{tasks} WHERE"),
        (has_ops, f"{_NAMED_OPS} WHERE"),
        (has_ops, f"{_NAMED_OPS} WHERE op_kind(name.value) = 'receive' AND"),
    ]
    kinds = [
        spans_ns(
            f"SELECT startNs, endNs FROM {source} {_TIMED}" if is_there else "SELECT 0 LIMIT 0"
        )
        for is_there, source in sources
    ]
    if not any(len(spans) for spans in kinds):
        return []
    # Nanoseconds since the epoch do not fit a float, so count from the first span.
    origin_ns = min(spans[0, 0] for spans in kinds if len(spans))
    steps = _steps(connection, tables) if by_step else []
    cuts_ns = [start_ns for start_ns, _, _ in steps[1:]]
    pieces = [np.split((s - origin_ns) / 1e3, np.searchsorted(s[:, 0], cuts_ns)) for s in kinds]
    rows = []
    for index, (computing, communication, receives) in enumerate(zip(*pieces, strict=True)):
        start_ns, end_ns, step = steps[index] if steps else (0, 0, None)
        row = step_from_totals(step, *busy(computing, communication), covered_us(receives))
        if not len(kinds[0]):  # with no kernels recorded, only communication is known
            duration_us = (end_ns - start_ns) / 1e3 or None
            row = StepTime(step, None, duration_us, communication_us=row.communication_us)
        rows.append(row)
    return rows


def _steps(connection: sqlite3.Connection, tables: set[str]) -> list[tuple[int, int, int]]:
    """Start, end and number of each marked step."""
    query = f"SELECT startNs, endNs, id FROM source.STEP_TIME WHERE {_TIMED} ORDER BY startNs"
    return connection.execute(query).fetchall() if "STEP_TIME" in tables else []

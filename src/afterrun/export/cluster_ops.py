"""`cluster_communication.json`, a piece at a time: it is as large as the captures were."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from afterrun.export import cluster_sql as sql
from afterrun.profiles.ascend_records import OpRecord, TimeInfo, Traffic, ratio
from afterrun.store import bulk, database

Transports = dict[str, Any]

_OF_SERIES = "WHERE result_id = ? AND rank = ? AND series = ?"
_OPS = f"""SELECT op_index, op_name, start_us, elapse_ms, transit_ms, wait_ms, synchronization_ms,
    idle_ms FROM op {_OF_SERIES} ORDER BY op_index"""
_TRAFFIC = f"""SELECT op_index, transport, packet_mb, packet_count, packet_ms, size_mb, transit_ms,
    large_packet_ratio, is_repeat FROM op_traffic {_OF_SERIES}
    ORDER BY op_index, transport, packet_mb"""
_LISTED_SERIES = """(SELECT op_series.* FROM json_each(:series) CROSS JOIN op_series
    ON result_id = :result_id AND rank = value >> 32 AND series = value & 0xFFFFFFFF)"""
_TIME_TOTALS = sql.time_totals(_LISTED_SERIES)
_BANDWIDTH_TOTALS = sql.bandwidth_totals(_LISTED_SERIES)
_UNUSED = Raw(encode(Traffic(0, 0, 0, 0, {})))
_UNUSED_IN_TOTAL = Raw(encode(Traffic(0, 0, 0, None, {})))
_spelled: Any = lru_cache(repr)  # as the profiler does: msgspec would not write 1e-05


@dataclass(frozen=True)
class Section:
    """One step of the groups that have the same members."""

    members: str
    step: str
    series: tuple[tuple[int, str, int], ...]  # rank, group key and series, in that order
    path: Path


@dataclass(frozen=True)
class Piece:
    store: Path
    result_id: int
    transports: tuple[str, ...]
    sections: tuple[Section, ...]


def write_piece(piece: Piece) -> tuple[Section, ...]:
    with database.reading(piece.store) as connection:
        store = bulk.driver(connection)
        for section in piece.sections:
            content = _operators(store, piece, section) | _totals(store, piece, section)
            section.path.write_bytes(encode(content))
    return piece.sections


def _operators(store: sqlite3.Connection, piece: Piece, section: Section) -> dict[str, Any]:
    """Operator key -> rank -> record."""
    ops: dict[str, dict[int, Raw]] = defaultdict(dict)
    repeats = Counter[tuple[int, str, str]]()
    unused = dict.fromkeys(piece.transports, _UNUSED)
    for rank, group_key, series in section.series:
        key = (piece.result_id, rank, series)
        traffic = _traffic(store.execute(_TRAFFIC, key), unused)
        for index, name, start, elapse, transit, wait, sync, idle in store.execute(_OPS, key):
            by_rank = ops[f"{name}@{group_key}"]
            if rank in by_rank:  # profilers other than Ascend's may use a name again
                repeats[rank, group_key, name] += 1
                by_rank = ops[f"{name}_{repeats[rank, group_key, name]}@{group_key}"]
            time = _time_info(start, elapse, transit, wait, sync, idle)
            by_rank[rank] = Raw(encode(OpRecord(time, traffic.get(index, unused))))
    return ops


def _time_info(start: Any, elapse: Any, transit: Any, wait: Any, sync: Any, idle: Any) -> TimeInfo:
    wait_ratio = wait and ratio(wait, wait + (transit or 0))
    sync_ratio = sync and ratio(sync, sync + (transit or 0))
    return TimeInfo(start, elapse, transit, wait, sync, idle, wait_ratio, sync_ratio)


def _traffic(rows: Iterable[tuple[Any, ...]], unused: Transports) -> dict[int, Transports]:
    """Each operator's transports. SDMA stands again for all those inside a host."""
    by_op: dict[int, Transports] = defaultdict(unused.copy)
    for index, transport, packet_mb, count, packet_ms, size_mb, time_ms, large, is_repeat in rows:
        used = by_op[index]
        if not is_repeat:
            packets: dict[Any, Any] = {}
            bandwidth = ratio(size_mb, time_ms)
            if transport != "SDMA":
                used[transport] = Traffic(size_mb, time_ms, bandwidth, large, packets)
            if transport != "RDMA":
                if (others := used.get("SDMA", _UNUSED)) is not _UNUSED:
                    size_mb = (size_mb or 0) + (others.size_mb or 0)
                    time_ms = (time_ms or 0) + (others.transit_ms or 0)
                    bandwidth = ratio(size_mb, time_ms)
                own = packets if transport == "SDMA" else {}
                used["SDMA"] = Traffic(size_mb, time_ms, bandwidth, 0, own)
        if count:
            packets[_spelled(packet_mb)] = (count, packet_ms)
    return by_op


def _totals(store: sqlite3.Connection, piece: Piece, section: Section) -> dict[str, Any]:
    """The same for each group's total."""
    listed = json.dumps([rank << 32 | series for rank, _, series in section.series])
    keys = {"result_id": piece.result_id, "series": listed}
    totals: dict[str, dict[int, Any]] = defaultdict(dict)
    for _, rank, name, group_key, _, *times, _, _ in store.execute(_TIME_TOTALS, keys):
        unused: Transports = dict.fromkeys(piece.transports, _UNUSED_IN_TOTAL)
        totals[f"{name}@{group_key}"][rank] = OpRecord(_time_info(None, *times), unused)
    for _, rank, name, group_key, transport, *figures in store.execute(_BANDWIDTH_TOTALS, keys):
        size_mb, time_ms, bandwidth, _, packet_mb, count, packet_ms = figures
        used = totals[f"{name}@{group_key}"][rank].traffic
        if not isinstance(used.get(transport), Traffic):
            used[transport] = Traffic(size_mb, time_ms, bandwidth, None, {})
        if count:
            used[transport].packets[_spelled(packet_mb)] = (count, packet_ms)
    return totals

"""`cluster_communication.json`, a piece at a time: it is as large as the captures were."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, select

from afterrun.profiles.ascend_records import OpRecord, TimeInfo, Traffic, ratio
from afterrun.store import bulk, database
from afterrun.store.tables.profiles import op, op_traffic

_TIMES = ("start_us", "elapse_ms", "transit_ms", "wait_ms", "synchronization_ms", "idle_ms")
_TRAFFIC = ("transport", "packet_mb", "packet_count", "packet_ms", "size_mb", "transit_ms")
_UNUSED: Any = msgspec.Raw(msgspec.json.encode(Traffic(0, 0, 0, 0, {})))


@dataclass(frozen=True)
class Section:
    """One step of the groups that have the same members. `series` are by rank, then by group."""

    series: tuple[tuple[int, str, int], ...]  # rank, group key, series
    path: Path


@dataclass(frozen=True)
class Piece:
    store: Path
    result_id: int
    transports: tuple[str, ...]
    sections: tuple[Section, ...]


def write_piece(piece: Piece) -> None:
    with database.reading(piece.store) as connection:
        for section in piece.sections:
            section.path.write_bytes(msgspec.json.encode(_section(connection, piece, section)))


def _section(connection: Connection, piece: Piece, section: Section) -> dict[str, Any]:
    """Operator key -> rank -> record, and then each group's totals."""
    ops: dict[str, dict[int, OpRecord]] = defaultdict(dict)
    totals: dict[str, dict[int, OpRecord]] = defaultdict(dict)
    unused = dict.fromkeys(piece.transports, _UNUSED)
    for (rank, group_key), rows in groupby(section.series, itemgetter(0, 1)):
        keys = {"result_id": piece.result_id, "rank": rank, "series": [row[2] for row in rows]}
        traffic = _traffic(bulk.tuples(connection, _TRAFFIC_QUERY, **keys))
        times, repeats = [], Counter[str]()
        for index, name, start, elapse, transit, wait, sync, idle in bulk.tuples(
            connection, _OP_QUERY, **keys
        ):
            by_rank = ops[f"{name}@{group_key}"]
            if rank in by_rank:  # profilers other than Ascend's may use a name again
                repeats[name] += 1
                by_rank = ops[f"{name}_{repeats[name]}@{group_key}"]
            times.append(time := _time_info(start, elapse, transit, wait, sync, idle))
            by_rank[rank] = OpRecord(time, unused | traffic.get(index, {}))
        total = OpRecord(_total_time(times), _total_traffic(traffic.values(), piece.transports))
        totals[f"Total Op Info@{group_key}"][rank] = total
    return ops | totals


def _of_series(table: Any, *columns: str) -> Any:
    return select(*table.c[columns]).where(
        table.c.result_id == bindparam("result_id"),
        table.c.rank == bindparam("rank"),
        table.c.series.in_(bindparam("series", expanding=True)),
    )


_OP_QUERY = _of_series(op, "op_index", "op_name", *_TIMES)
_TRAFFIC_QUERY = _of_series(op_traffic, "op_index", *_TRAFFIC, "large_packet_ratio")


def _time_info(start: Any, elapse: Any, transit: Any, wait: Any, sync: Any, idle: Any) -> TimeInfo:
    wait_ratio = wait and ratio(wait, wait + (transit or 0))
    sync_ratio = sync and ratio(sync, sync + (transit or 0))
    return TimeInfo(start, elapse, transit, wait, sync, idle, wait_ratio, sync_ratio)


def _traffic(rows: Iterable[tuple[Any, ...]]) -> dict[int, dict[str, Any]]:
    """Each operator's transports. SDMA stands again for all those inside a host."""
    by_op: dict[int, dict[str, Any]] = defaultdict(dict)
    for index, transport, packet_mb, count, packet_ms, size_mb, transit_ms, large in rows:
        used = by_op[index]
        if transport == "SDMA" or transport not in used:
            bandwidth = ratio(size_mb, transit_ms)
            if transport != "SDMA":
                used[transport] = Traffic(size_mb, transit_ms, bandwidth, large, {})
            if transport != "RDMA":
                if (others := used.get("SDMA")) is not None:
                    size_mb = (size_mb or 0) + (others.size_mb or 0)
                    transit_ms = (transit_ms or 0) + (others.transit_ms or 0)
                    bandwidth = ratio(size_mb, transit_ms)
                used["SDMA"] = Traffic(size_mb, transit_ms, bandwidth, 0, {})
        if count:
            used[transport].packets[repr(packet_mb)] = (count, packet_ms)
    return by_op


def _total_time(times: Sequence[TimeInfo]) -> TimeInfo:
    columns = list(zip(*map(msgspec.structs.astuple, times), strict=True))[1:6]
    sums = [None if set(column) == {None} else sum(filter(None, column)) for column in columns]
    return _time_info(None, *sums)


def _total_traffic(ops: Iterable[dict[str, Any]], transports: Sequence[str]) -> dict[str, Traffic]:
    totals: dict[str, Any] = defaultdict(lambda: Traffic(0, 0, 0, None, {}))
    for used in ops:
        for transport, moved in used.items():
            total = totals[transport]
            total.size_mb += moved.size_mb or 0
            total.transit_ms += moved.transit_ms or 0
            for size, (count, time_ms) in moved.packets.items():
                earlier_count, earlier_ms = total.packets.get(size, (0, 0))
                total.packets[size] = (earlier_count + count, earlier_ms + time_ms)
    for total in totals.values():
        total.bandwidth_gb_s = ratio(total.size_mb, total.transit_ms)
    return {transport: totals[transport] for transport in (*transports, *totals)}

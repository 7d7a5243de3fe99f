"""One simulated rank's results, in the profiler's text files or in its databases."""

import csv
import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from afterrun.profiles.ascend_records import STEP_COLUMNS, LinkRecord, OpRecord, TimeInfo, ratio
from afterrun.profiles.model import Link, Series, StepTime
from afterrun.simulate.scenario import Scenario


class Recording(NamedTuple):
    ops: list[tuple[Series, str, OpRecord]]
    links: list[Link]
    steps: list[StepTime]


def _family(row: Series | Link) -> str:
    return "p2p" if row.is_p2p else "collective"


def _figures(link: Link) -> tuple[str, float | None, float | None, float]:
    return link.transport, link.size_mb, link.transit_ms, ratio(link.size_mb, link.transit_ms)


def _step_values(step: StepTime) -> list[Any]:
    return [step.device, step.step, *(getattr(step, name) for name in STEP_COLUMNS)]


def write_text(output: Path, recording: Recording) -> None:
    ops: Any = defaultdict(lambda: {"p2p": {}, "collective": {}})
    matrix: Any = defaultdict(lambda: {"p2p": defaultdict(dict), "collective": defaultdict(dict)})
    for series, name, record in recording.ops:
        ops[f"step{series.step}"][_family(series)][f"{name}@{series.group_key}"] = record
    for records in (records for step in ops.values() for records in step.values() if records):
        times = [msgspec.structs.astuple(record.time)[1:6] for record in records.values()]
        total = TimeInfo(None, *map(sum, zip(*times, strict=True)))
        records["Total Op Info"] = OpRecord(total)
    for link in recording.links:
        entry = matrix[f"step{link.step}"][_family(link)][f"{link.entry}@{link.group_key}"]
        entry[f"{link.src_position}-{link.dst_position}"] = LinkRecord(
            *_figures(link), link.op_name
        )
    for name, content in (("communication.json", ops), ("communication_matrix.json", matrix)):
        (output / name).write_text(json.dumps(msgspec.to_builtins(content)))
    with (output / "step_trace_time.csv").open("w", newline="") as file:
        header = ["Device_id", "Step", *(column for column, _ in STEP_COLUMNS.values())]
        csv.writer(file).writerows([header, *map(_step_values, recording.steps)])


def write_databases(
    output: Path, recording: Recording, job: Scenario, rank: int, group_info: Mapping[Any, Any]
) -> None:
    def where(row: Series | Link) -> tuple[str, str]:
        return f"step{row.step}", _family(row)

    def numbers(names: str) -> str:
        return ", ".join(f"{name} NUMERIC" for name in names.split())

    named, placed = "hccl_op_name TEXT, group_name TEXT", "step TEXT, type TEXT"
    moved = f"transport_type TEXT, {numbers('transit_size transit_time bandwidth')}"
    times = "start_timestamp elapse_time transit_time wait_time synchronization_time idle_time"
    packets = numbers("large_packet_ratio package_size count total_duration")
    step_columns = numbers(" ".join(column for _, column in STEP_COLUMNS.values()))
    ends = "src_rank TEXT, dst_rank TEXT"
    analysis: dict[str, Sequence[Sequence[Any]]] = {
        f"CommAnalyzerTime ({named}, {numbers(times)}, {placed})": [
            (name, series.group_key, *msgspec.structs.astuple(record.time)[:6], *where(series))
            for series, name, record in recording.ops
        ],
        f"CommAnalyzerBandwidth ({named}, {moved}, {packets}, {placed})": [
            (
                name,
                series.group_key,
                transport,
                *msgspec.structs.astuple(traffic)[:4],
                size,
                *packet,
                *where(series),
            )
            for series, name, record in recording.ops
            for transport, traffic in record.traffic.items()
            if traffic.size_mb
            for size, packet in (traffic.packets or {0: (0, 0)}).items()
        ],
        f"CommAnalyzerMatrix ({named}, {ends}, {moved}, {placed}, op_name TEXT)": [
            (
                k.entry,
                k.group_key,
                k.src_position,
                k.dst_position,
                *_figures(k),
                *where(k),
                k.op_name or "",
            )
            for k in recording.links
        ],
        f"StepTraceTime (deviceId INTEGER, step TEXT, {step_columns})": [
            _step_values(step) for step in recording.steps
        ],
    }
    write_tables(output / "analysis.db", analysis)
    host = job.host_of(rank)
    profiler: dict[str, Sequence[Sequence[Any]]] = {
        "META_DATA (name TEXT, value TEXT)": [
            ("SCHEMA_VERSION", "1.0.0"),
            *([("parallel_group_info", json.dumps(group_info))] if group_info else []),
        ],
        "HOST_INFO (hostUid TEXT, hostName TEXT)": [(zlib.crc32(host.encode()), host)],
        "RANK_DEVICE_MAP (rankId INTEGER, deviceId INTEGER)": [(rank, job.device_of(rank))],
    }
    write_tables(output / f"ascend_pytorch_profiler_{rank}.db", profiler)


def write_tables(path: Path, tables: Mapping[str, Sequence[Sequence[Any]]]) -> None:
    """A database with these tables, each given as `name (columns)` and its rows."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        for declaration, rows in tables.items():
            database.execute(f"CREATE TABLE {declaration}")
            marks = ", ".join("?" * (declaration.count(",") + 1))
            database.executemany(f"INSERT INTO {declaration.split()[0]} VALUES ({marks})", rows)

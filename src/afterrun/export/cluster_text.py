"""The text form of `cluster_analysis_output/`."""

import csv
import shutil
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from afterrun.export.cluster_ops import Section
from afterrun.export.groups import GroupUse, Members, StepRow
from afterrun.profiles.ascend_records import STEP_COLUMNS, LinkRecord, ratio
from afterrun.store import bulk
from afterrun.store.tables.profiles import link, op_series

GROUPS = "communication_group.json"
OPS = "cluster_communication.json"
MATRIX = "cluster_communication_matrix.json"
STEPS = "cluster_step_trace_time.csv"


def step_key(step: int | None) -> str:
    return "step" if step is None else f"step{step}"


def write_groups(path: Path, uses: list[GroupUse]) -> None:
    content: dict[str, list[Any]] = {"collective": [], "p2p": [], "comm_group_parallel_info": []}
    for use in uses:
        content[use.family].append(use.members)
        content["comm_group_parallel_info"].append(
            {
                "type": use.family,
                "rank_set": use.members,
                "group_name": use.group_key or "",
                "group_id": use.group_id,
                "pg_name": use.parallel_name,
            }
        )
    path.write_bytes(msgspec.json.encode(content))


def write_steps(path: Path, rows: list[StepRow], *, always_prepares: bool) -> None:
    """Captures from before the `Preparing` column give a file without it."""
    has_preparing = always_prepares or any(row.values[-1] is not None for row in rows)
    has_indexes = any(row.parallel_indexes for row in rows)
    columns = [column for column, _ in STEP_COLUMNS.values()][: None if has_preparing else -1]
    index_columns = ["DP Index", "PP Index", "TP Index"] if has_indexes else []
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Step", "Type", "Index", *columns, *index_columns])
        for row in rows:
            kind = "rank" if isinstance(row.ranks, int) else "stage"
            values = (*row.values[:-1], row.values[-1] or 0.0)[: len(columns)]
            indexes = (row.parallel_indexes or ("NA",) * 3)[: len(index_columns)]
            writer.writerow([row.step, kind, row.ranks, *values, *indexes])


def write_matrix(path: Path, connection: Connection, result_id: int, uses: list[GroupUse]) -> None:
    """Links with an end of unknown rank are left out: the file has no way to show them."""
    members = {(use.group_key, use.is_p2p): str(use.members) for use in uses}
    columns = link.c["step", "group_key", "is_p2p", "entry", "is_pick", "op_name"]
    query = select(*columns, *link.c["src_rank", "dst_rank", "transport", "size_mb", "transit_ms"])
    known = query.where(link.c.result_id == result_id, link.c.src_rank >= 0, link.c.dst_rank >= 0)
    matrix: Any = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for row in bulk.tuples(connection, known.order_by(link.c.position)):
        step, key, is_p2p, entry, is_pick, op_name, src, dst, transport, size_mb, time_ms = row
        entries = matrix[members[key, is_p2p]][step_key(step)]
        for name, picked in [(entry, op_name)] + ([] if is_pick else [("Total Op Info", "")]):
            links, ends = entries[f"{name}@{key or ''}"], f"{src}-{dst}"
            earlier = links.get(ends) or LinkRecord(transport, 0, 0)
            size, time = (
                (earlier.size_mb or 0) + (size_mb or 0),
                (earlier.transit_ms or 0) + (time_ms or 0),
            )
            links[ends] = LinkRecord(transport, size, time, ratio(size, time), picked or "")
    if matrix:
        path.write_bytes(msgspec.json.encode(matrix))


def plan_sections(
    connection: Connection, result_id: int, uses: list[GroupUse], folder: Path
) -> list[Section]:
    """In the order of the file."""
    members = {(use.group_key, use.is_p2p): use.members for use in uses}
    columns = op_series.c["step", "rank", "group_key", "series", "is_p2p"]
    query = select(*columns).where(op_series.c.result_id == result_id).order_by(*columns)
    series: dict[Members, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for step, rank, key, number, is_p2p in bulk.tuples(connection, query):
        series[members[key, is_p2p]][step_key(step)].append((rank, key or "", number))
    return [
        Section(str(ranks), step, tuple(rows), folder / f"section{number}{step}")
        for number, (ranks, steps) in enumerate(series.items())
        for step, rows in steps.items()
    ]


def join_sections(path: Path, sections: Iterable[Section]) -> None:
    with path.open("wb") as file:
        for i, (members, steps) in enumerate(groupby(sections, attrgetter("members"))):
            file.write(f'{"," if i else "{"}"{members}":'.encode())
            for j, section in enumerate(steps):
                file.write(f'{"," if j else "{"}"{section.step}":'.encode())
                with section.path.open("rb") as written:
                    shutil.copyfileobj(written, file, 1 << 18)
                section.path.unlink()
            file.write(b"}")
        file.write(b"}")

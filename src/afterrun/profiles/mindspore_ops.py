"""Operators and links of a flat MindSpore profile: `hccl_raw_N.csv`, joined to the step trace."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from afterrun.core.text import parse_number, read_table
from afterrun.profiles.ascend_names import series_of, step_number
from afterrun.profiles.matrix import link_of, position
from afterrun.profiles.model import Link, Op, OpTraffic, Series
from afterrun.profiles.shard import RankWriter

T = TypeVar("T")

_STREAM = re.compile(r"stream_(\d{1,9})_(?:\d+_)?")


class _Transfer(msgspec.Struct, array_like=True):
    """The bandwidth that follows in the file is a sum of bandwidths, and is of no use."""

    time_ms: float
    size_kb: float


LinkInfo = dict[str, dict[str, _Transfer]]  # "src-dst" -> transport -> transfer


class _OpCost(msgspec.Struct, array_like=True):
    step: str | int
    transit_ms: float | None
    wait_ms: float | None
    links: LinkInfo


class Costs(NamedTuple):
    transit_us: float | None
    wait_us: float | None
    links: LinkInfo
    ops: dict[str, _OpCost]


class Span(NamedTuple):
    start_us: float
    duration_us: float


def steps_of(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The numbered rows. The average row is marked `-`, or 0 in a run of one step."""
    is_empty = True
    for row in read_table(path, "step_num"):
        is_empty = False
        if row["step_num"] != "-" and (step := step_number(row["step_num"])):
            yield step, row
    if is_empty:
        raise ValueError("it has no rows")


def read_costs(path: Path) -> dict[int, Costs]:
    costs = {}
    for step, row in steps_of(path):
        times_ms = (parse_number(row.get(name, "")) for name in ("communication_cost", "wait_cost"))
        transit_us, wait_us = (None if ms is None else ms * 1e3 for ms in times_ms)
        links = _cell(row, "link_info", LinkInfo)
        ops = _cell(row, "communication_operator_cost", dict[str, _OpCost])
        for ends in {*links, *(ends for cost in ops.values() for ends in cost.links)}:
            _ends(ends)
        costs[step] = Costs(transit_us, wait_us, links, ops)
    return costs


def write_ops(
    writer: RankWriter, spans: Mapping[int, Mapping[str, Span]], costs: Mapping[int, Costs]
) -> None:
    for step in sorted({*spans, *costs}):
        cost = costs.get(step, Costs(None, None, {}, {}))
        if writer.wants_ops:
            _write_step(writer, step, spans.get(step, {}), cost.ops)
        if writer.wants_links:
            by_op = [(name, op.links) for name, op in cost.ops.items()] or [("", cost.links)]
            writer.add(Link, _links(step, by_op))


def _write_step(
    writer: RankWriter, step: int, spans: Mapping[str, Span], costs: Mapping[str, _OpCost]
) -> None:
    names = {name.lower(): name for name in costs}
    # Older releases name one operator differently in the two files. It must not count twice.
    if not costs or not names.keys().isdisjoint(spans):
        names = {name: name for name in spans} | names
    ops, traffic = [], []
    for index, (key, name) in enumerate(names.items()):
        series, stream = writer.series(_series(step, name)), _STREAM.match(name)
        op = Op(series, index, name, stream=int(stream[1]) if stream else None)
        if span := spans.get(key):
            op = op._replace(start_us=span.start_us, elapse_ms=span.duration_us / 1e3)
        if cost := costs.get(name):
            op = op._replace(transit_ms=cost.transit_ms, wait_ms=cost.wait_ms)
            links = [
                link for link in _links(step, [(name, cost.links)]) if link.transport != "LOCAL"
            ]
            for transport in sorted({link.transport for link in links}):
                size_mb = sum(it.size_mb or 0 for it in links if it.transport == transport)
                time_ms = sum(it.transit_ms or 0 for it in links if it.transport == transport)
                traffic.append(OpTraffic(series, index, transport, 0, 0, 0, size_mb, time_ms, None))
        ops.append(op)
    writer.add(Op, ops)
    writer.add(OpTraffic, traffic)


def _links(step: int, by_op: list[tuple[str, LinkInfo]]) -> list[Link]:
    """Totals for each kind of operator and link."""
    transfers: dict[tuple[Series, int, int, str], list[_Transfer]] = defaultdict(list)
    for name, links in by_op:
        for ends, by_transport in links.items():
            src, dst = _ends(ends)
            for transport, transfer in by_transport.items():
                kind = "LOCAL" if src == dst else transport
                transfers[_series(step, name), src, dst, kind].append(transfer)
    return [
        link_of(
            series, f"{series.op_kind}-total", None, src, dst, transport,
            sum(it.size_kb for it in alike) / 1e3, sum(it.time_ms for it in alike),
        )
        for (series, src, dst, transport), alike in transfers.items()
    ]  # fmt: skip


def _series(step: int, name: str) -> Series:
    return series_of(step, None, _STREAM.sub("", name).removeprefix("parallel"))


def _ends(ends: str) -> tuple[int, int]:
    src, _, dst = ends.partition("-")
    return position(src), position(dst)


def _cell(row: Mapping[str, str], column: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(row.get(column) or "{}", type=shape)
    except msgspec.DecodeError as error:
        raise ValueError(f"{column} of step {row['step_num']} is damaged: {error}") from error

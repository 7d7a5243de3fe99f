"""Flat MindSpore profiles: one folder of CSV files whose names carry the rank."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from afterrun.core.limits import MAX_RANKS
from afterrun.core.text import parse_number, read_table
from afterrun.core.tree import Tree
from afterrun.profiles.mindspore_ops import Costs, Span, read_costs, steps_of, write_ops
from afterrun.profiles.model import Capture, Format, Group, RankFacts, Source, StepTime
from afterrun.profiles.shard import RankWriter

_STEP_TRACE = re.compile(r"step_trace_raw_(?P<rank>\d{1,9})_detail_time\.csv", re.I)
_COSTS = re.compile(r"hccl_raw_(?P<rank>\d{1,9})\.csv", re.I)
_BREAKDOWN = re.compile(
    r"\w+_cluster_analyse_.+_(?P<stages>\d{1,9})_(?P<size>\d{1,9})_(?P<rank>\d{1,9})\.csv", re.I
)
_TICKS_PER_US = 100
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")  # ticks are whole, so these mark thousands


class _Traced(NamedTuple):
    row: StepTime
    spans: dict[str, Span]


def _find(tree: Tree) -> Iterator[Source]:
    for folder in tree.folders.values():
        # In a legacy tree the same names carry device ids. Those are read once converted.
        if folder.path.parts[-3::2] == ("cluster_profiler", "profiler"):
            continue
        by_rank: dict[int, list[Path]] = defaultdict(list)
        for pattern in (_STEP_TRACE, _COSTS, _BREAKDOWN):
            for match in filter(None, map(pattern.fullmatch, folder.files)):
                by_rank[int(match["rank"])].append(folder.path / match.string)
        yield from (Source("mindspore-flat", files[0], tuple(files)) for files in by_rank.values())


def _named(source: Source, pattern: re.Pattern[str]) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(path.name) for path in source.files)), None)


def _describe(source: Source) -> Capture:
    matches = [_named(source, pattern) for pattern in (_BREAKDOWN, _STEP_TRACE, _COSTS)]
    rank = int(next(filter(None, matches))["rank"])
    size = int(matches[0]["size"]) if matches[0] else 0
    return Capture(source, rank, "text", world_size=size if rank < size <= MAX_RANKS else None)


def _read(capture: Capture, writer: RankWriter) -> RankFacts:
    traced: dict[int, _Traced] = {}
    costs: dict[int, Costs] = {}
    breakdown: list[dict[str, float | None]] = []
    for path in capture.source.matching(_STEP_TRACE)[:1]:
        with writer.part(path):
            traced = {step: _traced(step, row) for step, row in steps_of(path)}
    for path in capture.source.matching(_COSTS)[:1]:
        with writer.part(path):
            costs = read_costs(path)
    for path in capture.source.matching(_BREAKDOWN)[:1]:
        with writer.part(path):
            breakdown = [_breakdown(row) for row in read_table(path, "communication_alone_time")]
    with writer.part(capture.source.path):
        for step in sorted(traced or costs):
            row = traced[step].row if traced else StepTime(step)
            if 0 < step <= len(breakdown):
                row = row._replace(**breakdown[step - 1])  # type: ignore[arg-type]
            if step in costs:
                row = row._replace(transit_us=costs[step].transit_us, wait_us=costs[step].wait_us)
            writer.add(StepTime, [row])
        write_ops(writer, {step: it.spans for step, it in traced.items()}, costs)
    return RankFacts(groups=_pipeline(capture, writer.rank))


def _traced(step: int, row: dict[str, str]) -> _Traced:
    import numpy as np

    from afterrun.profiles.intervals import covered_us

    def in_us(column: str) -> float | None:
        cell = row.get(column, "")
        ticks = parse_number(re.sub("[.,]", "", cell) if _GROUPED.fullmatch(cell) else cell)
        return None if ticks is None else ticks / _TICKS_PER_US

    spans = {}
    for name in (column.removesuffix("_start_point") for column in row if "_start_point" in column):
        # An operator that did not run in this step has zeros.
        if (start_us := in_us(f"{name}_start_point")) and (duration_us := in_us(name)) is not None:
            spans[name] = Span(start_us, duration_us)
    intervals = np.array(
        [(start_us, start_us + duration_us) for start_us, duration_us in spans.values()]
    )
    passes_us = in_us("fp_and_bp" if "fp_and_bp" in row else "fp")
    times = StepTime(
        step,
        duration_us=in_us("total"),
        communication_us=covered_us(intervals) if spans else None,
        interval_us=in_us("iteration_interval"),
        forward_backward_us=passes_us,
        tail_us=in_us("tail"),
        is_warm_up=step == 1,
    )
    return _Traced(times, spans)


def _breakdown(row: dict[str, str]) -> dict[str, float | None]:
    """Columns by how their names begin, which is all that MindSpore's releases agree on."""
    fields = {
        "computation": "computing_us",
        "communication_alone": "exposed_communication_us",
        "stage": "stage_us",
        "receive_alone": "bubble_us",
        "collective_communication": "exposed_without_receive_us",
    }
    values_ms = {
        field: parse_number(cell)
        for start, field in fields.items()
        for column, cell in row.items()
        if column.startswith(start)
    }
    return {field: None if ms is None else ms * 1e3 for field, ms in values_ms.items()}


def _pipeline(capture: Capture, rank: int) -> tuple[Group, ...]:
    """Stages hold equal blocks of ranks, and a file's name says how many there are."""
    match = _named(capture.source, _BREAKDOWN)
    size, stages = capture.world_size, int(match["stages"]) if match else 0
    if not size or stages < 2 or size % stages:
        return ()
    first = rank % (size // stages)
    return (Group(f"pp{first}", None, "pp", tuple(range(first, size, size // stages))),)


FORMAT = Format(
    ("mindspore-flat",),
    "flat MindSpore profiles (step_trace_raw_*, hccl_raw_*)",
    _find,
    _describe,
    _read,
)

"""The profile stage: plan the batches, read each (`batch.read_batch`), combine."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from afterrun.core.errors import AfterrunError
from afterrun.core.findings import Finding, counted, named, spans
from afterrun.core.results import StageResult
from afterrun.core.workers import usable_cores
from afterrun.launch.rank_table import Placement, compare_with_profiled
from afterrun.profiles import codes
from afterrun.profiles.batch import Batch, BatchRead, Contents, without
from afterrun.profiles.choice import Choice, captured_at, reconsidered
from afterrun.profiles.completeness import content_checks, incomplete
from afterrun.profiles.groups import group_rows, memberships, name_link_ends
from afterrun.profiles.inputs import (
    ProfileInputs,
    Roster,
    Selection,
    least_world_size,
    missing_ranks,
    readable,
    roster_findings,
)
from afterrun.profiles.layout import Grid, grid_of, stages
from afterrun.profiles.model import Capture, RankFacts


@dataclass(frozen=True)
class Plan:
    selection: Selection
    roster: Roster
    units: tuple[Batch, ...]


class ProfilingRow(NamedTuple):
    format: str
    form: str
    mode: str
    is_filtered: bool
    world_size: int | None
    least_world_size: int
    layout: str | None
    captured_at: str | None
    transports: str | None
    digest: str


class CaptureRow(NamedTuple):
    rank: int | None
    path: str
    format: str
    form: str
    captured_at: str | None
    is_chosen: bool
    reason: str


class MarkRow(NamedTuple):
    rank: int
    trait: str
    value_us: float


class RankRow(NamedTuple):
    rank: int
    is_read: bool
    host: str | None
    host_uid: str | None
    device: int | None
    stage: int | None
    dp_index: int | None
    pp_index: int | None
    tp_index: int | None
    profiler_version: str | None
    framework_version: str | None


def plan(inputs: ProfileInputs, roster: Roster, scratch: Path, workers: int) -> Plan:
    captures, selection = sorted(readable(roster, inputs).items()), inputs.selection
    units: list[Batch] = []
    least = -(-len(captures) // (workers * 16))
    while captures:
        # Ever smaller batches: few shards, and yet the workers finish together.
        size = max(least, -(-len(captures) // (workers + 1)))
        shard = scratch / f"shard{len(units)}"
        units.append(Batch(dict(captures[:size]), selection.mode, selection.step, shard))
        captures = captures[size:]
    return Plan(selection, roster, tuple(units))


def combine(plan: Plan, salvaged: Sequence[Sequence[BatchRead]]) -> StageResult:
    """`salvaged` has what `batch.salvage` made of each unit's outcome."""
    roster, reads = _one_profiling(plan.roster, [read for some in salvaged for read in some])
    facts = {rank: found for read in reads for rank, found in read.facts.items()}
    contents = {rank: tables for read in reads for rank, tables in read.contents.items()}
    findings = _findings_of(facts.values())
    if plan.selection.step is not None and not findings and not any(contents.values()):
        steps = spans(step for found in facts.values() for step in found.steps)
        raise AfterrunError(
            f"No capture has step {plan.selection.step}. They have: {steps or 'none'}."
        )

    described = {group.key: group for found in facts.values() for group in found.groups}
    groups = memberships((use for read in reads for use in read.uses), described, roster.world_size)
    numbered = least_world_size(
        roster, max((g.ranks[-1] for g in described.values() if g.ranks), default=-1)
    )
    least = max([numbered, *(group.least_size for group in groups)])
    findings += [*roster_findings(roster), *missing_ranks(roster, numbered, least)]
    findings += [*incomplete(contents, facts), *_filtered(plan.selection, facts)]

    shards = [read.shard for read in reads if read.shard]
    with ThreadPoolExecutor(usable_cores()) as threads:  # SQLite works outside Python's lock
        unmapped = sum(threads.map(lambda shard: name_link_ends(shard, groups), shards))
    if unmapped:
        message = f"The files do not tell the rank at one end of {counted(unmapped, 'link')}."
        findings.append(
            codes.UNMAPPED_LINKS(f"{message} That end is stored as NULL.", count=unmapped)
        )

    layout = next((capture.layout for capture in roster.chosen.values() if capture.layout), None)
    try:
        grid = grid_of(layout, least)
    except ValueError as error:
        grid = None
        findings.append(codes.INVALID_METADATA(f"In the captures' metadata, {error}."))
    stage_of = stages(range(numbered), described.values(), grid)
    ranks = list(_rank_rows(numbered, roster, facts, contents, grid, stage_of))
    if roster.rank_table:
        devices = {rank: _own_device(facts[rank], roster.chosen[rank]) for rank in facts}
        findings += compare_with_profiled(roster.rank_table, devices)

    captures = [capture for rank, capture in roster.chosen.items() if rank in facts]
    marks = list(_marks(captures, reads))
    profiling = ProfilingRow(
        captures[0].source.format,
        "db" if any(capture.form == "db" for capture in captures) else "text",
        plan.selection.mode,
        bool(plan.selection.ranks) or plan.selection.step is not None,
        roster.world_size,
        least,
        json.dumps(layout) if layout else None,
        max(filter(None, map(captured_at, captures)), default=None),
        ",".join({name: 0 for found in facts.values() for name in found.transports}) or None,
        _digest(marks, captures),
    )
    group_table, members = group_rows(groups)
    rows: dict[str, Sequence[Any]] = {
        "profiling": [profiling],
        "capture": capture_rows(roster),
        "capture_mark": marks,
        "rank": ranks,
        "comm_group": group_table,
        "group_member": members,
    }
    return StageResult(
        findings, list(content_checks(contents, least, roster.world_size)), rows, shards
    )


def _one_profiling(roster: Roster, reads: list[BatchRead]) -> tuple[Roster, list[BatchRead]]:
    """Without the ranks whose steps, now that they are known, are those of an earlier one."""
    steps = {rank: found.steps for read in reads for rank, found in read.facts.items()}
    roster = replace(roster, choices=tuple(reconsidered(roster.choices, steps)))
    stale = steps.keys() - roster.chosen.keys()
    return roster, [without(read, stale) for read in reads]


def _findings_of(ranks: Iterable[RankFacts]) -> list[Finding]:
    """Every rank repeats the job's settings, and with them any fault: that is told once."""
    findings = [finding for facts in ranks for finding in facts.findings]
    repeated = [finding for finding in findings if finding.code == codes.INVALID_METADATA.name]
    return [f for f in findings if f.code != codes.INVALID_METADATA.name] + repeated[:1]


def capture_rows(roster: Roster) -> list[CaptureRow]:
    def row(choice: Choice) -> CaptureRow:
        capture, source = choice.capture, choice.capture.source
        what = (capture.rank, str(source.path), source.format, capture.form, captured_at(capture))
        return CaptureRow(*what, choice.is_chosen, choice.reason)

    return list(map(row, roster.choices))


def _own_device(facts: RankFacts, capture: Capture | None) -> int | None:
    return capture.device if capture and capture.device is not None else facts.device


def _rank_rows(
    count: int,
    roster: Roster,
    facts: Mapping[int, RankFacts],
    contents: Contents,
    grid: Grid | None,
    stage_of: Mapping[int, int],
) -> Iterator[RankRow]:
    chosen = roster.chosen
    placed = {p.rank: p for p in roster.rank_table.placements} if roster.rank_table else {}
    for rank in range(count):
        found, capture = facts.get(rank, RankFacts()), chosen.get(rank)
        placement = placed.get(rank, Placement(rank, None, None))
        device = _own_device(found, capture)
        dp_index, pp_index, tp_index = grid.indexes(rank) if grid else (None, None, None)
        yield RankRow(
            rank,
            bool(contents.get(rank)),
            # The table first: it names every rank's host in one way, captured or not.
            placement.host or found.host or (capture and capture.host) or None,
            found.host_uid or (capture and capture.host_uid) or None,
            placement.device if device is None else device,
            stage_of.get(rank),
            dp_index,
            pp_index,
            tp_index,
            found.profiler_version,
            found.framework_version,
        )


def _filtered(selection: Selection, read: Iterable[int]) -> Iterator[Finding]:
    if selection.ranks:
        message = f"The analysis is of {named('rank', selection.ranks)} only, as was asked."
        yield codes.PARTIAL_ANALYSIS(message, ranks=list(selection.ranks))
    if absent := sorted(set(selection.ranks).difference(read)):
        message = f"There is no capture of {named('rank', absent)}, which --rank_list asks for."
        yield codes.MISSING_RANKS(message, ranks=absent, least_count=len(absent))
    if selection.step is not None:
        yield codes.PARTIAL_ANALYSIS(
            f"Only step {selection.step} was asked for.", step=selection.step
        )


def _marks(captures: Sequence[Capture], reads: Sequence[BatchRead]) -> Iterator[MarkRow]:
    """From content, not paths: a copied or renamed folder is still the same night."""
    traits_us = {rank: own for read in reads for rank, own in read.traits_us.items()}
    for capture in captures:
        rank = capture.rank or 0
        dates_s = {"ended": capture.ended_at_s, "named": capture.named_at_s}
        yield from (MarkRow(rank, trait, at_s * 1e6) for trait, at_s in dates_s.items() if at_s)
        yield from (MarkRow(rank, trait, us) for trait, us in traits_us.get(rank, {}).items() if us)


def _digest(marks: Sequence[MarkRow], captures: Sequence[Capture]) -> str:
    rounded = [(rank, trait, round(value_us, -1)) for rank, trait, value_us in marks]
    known_by: object = rounded or [capture.source.path for capture in captures]
    return hashlib.sha256(ascii(known_by).encode()).hexdigest()[:32]

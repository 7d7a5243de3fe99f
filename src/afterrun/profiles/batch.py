"""The unit of work: reading some ranks into one shard."""

import sqlite3
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from afterrun.core.findings import spans
from afterrun.core.pool import Lost, Pool
from afterrun.profiles.formats import format_of
from afterrun.profiles.model import Capture, Mode, RankFacts
from afterrun.profiles.shard import (
    RankWriter,
    create_tables,
    keep_only_step,
    open_shard,
    remove_rank,
)


@dataclass(frozen=True)
class Batch:
    captures: Mapping[int, Capture]
    mode: Mode
    only_step: int | None
    shard: Path

    @property
    def title(self) -> str:
        return f"ranks {spans(self.captures, most=3)}"


class Use(NamedTuple):
    """That a rank recorded traffic in a group, and what its links say of the group."""

    group_key: str | None
    rank: int
    is_p2p: bool
    own_position: int | None
    highest_position: int | None


Contents = Mapping[int, Mapping[str, Set[int | None]]]


@dataclass(frozen=True)
class BatchRead:
    """`contents` has, for each rank, the tables in which it has rows, and their steps."""

    shard: Path | None
    facts: Mapping[int, RankFacts]
    contents: Contents
    uses: tuple[Use, ...]
    traits_us: Mapping[int, Mapping[str, float | None]]  # by which a capture is known again


def read_batch(batch: Batch) -> BatchRead:
    batch.shard.unlink(missing_ok=True)  # what a killed worker left of it
    facts = {}
    with open_shard(batch.shard) as shard:
        create_tables(shard)
        for rank, capture in batch.captures.items():
            writer = RankWriter(shard, rank, batch.mode)
            found = format_of(capture.source).read(capture, writer)
            steps = writer.finish()
            findings = (*writer.findings, *found.findings)
            facts[rank] = replace(
                found, findings=findings, steps=steps, transports=writer.transports
            )
        if batch.only_step is not None:
            keep_only_step(shard, batch.only_step)
        return _summary(batch.shard, shard, facts)


def salvage(batch: Batch, outcome: BatchRead | Lost, pool: Pool) -> list[BatchRead]:
    """A lost batch is read again rank by rank, so that only the rank at fault is lost."""
    if not isinstance(outcome, Lost):
        return [outcome]
    if len(batch.captures) == 1:
        (rank,) = batch.captures
        facts = RankFacts(findings=(outcome.finding(f"Reading rank {rank}", rank=rank),))
        return [BatchRead(None, {rank: facts}, {rank: {}}, (), {})]
    singles = [
        replace(batch, captures={rank: capture}, shard=batch.shard.with_suffix(f".{rank}"))
        for rank, capture in batch.captures.items()
    ]
    return [read for one in singles for read in salvage(one, pool.run(read_batch, one), pool)]


def without(read: BatchRead, ranks: Collection[int]) -> BatchRead:
    """`read`, and its shard, as if these ranks had not been in the batch."""
    if read.shard:
        for rank in read.facts.keys() & ranks:
            remove_rank(read.shard, rank)
    return replace(
        read,
        facts={rank: facts for rank, facts in read.facts.items() if rank not in ranks},
        contents={rank: tables for rank, tables in read.contents.items() if rank not in ranks},
        uses=tuple(use for use in read.uses if use.rank not in ranks),
    )


def _summary(path: Path, shard: sqlite3.Connection, facts: dict[int, RankFacts]) -> BatchRead:
    contents: dict[int, dict[str, set[int | None]]] = {rank: {} for rank in facts}
    moved = "SELECT 1 FROM op_traffic WHERE (rank, series) = (own.rank, own.series)"
    sources = {table: table for table in ("step_time", "op_series", "link")}
    sources["op_traffic"] = f"op_series AS own WHERE EXISTS ({moved})"
    for table, source in sources.items():
        for rank, step in shard.execute(f"SELECT DISTINCT rank, step FROM {source}"):
            contents[rank].setdefault(table, set()).add(step)
    devices = "SELECT rank, min(device) FROM step_time GROUP BY 1 HAVING min(device) = max(device)"
    for rank, device in shard.execute(devices):
        if facts[rank].device is None:
            facts[rank] = replace(facts[rank], device=device)
    # A rank's link to itself tells its position. So does the start of its links, except in flat
    # MindSpore profiles: they name no groups, and list some links at the receiver.
    own = "CASE WHEN src_position = dst_position THEN src_position END"
    uses = shard.execute(
        "SELECT DISTINCT group_key, rank, is_p2p, NULL, NULL FROM op_series UNION ALL"
        f" SELECT group_key, rank, is_p2p, CASE WHEN min({own}) = max({own}) THEN min({own})"
        "  WHEN min(src_position) = max(src_position) AND group_key NOT NULL THEN src_position END,"
        "  max(max(src_position, dst_position) % 4294967295)"
        " FROM link GROUP BY 1, 2, 3"
    )
    # The first step's, since a file that was cut short still has them.
    firsts = shard.execute(
        "SELECT rank, step, sum(duration_us), sum(communication_us), sum(wait_us)"
        " FROM step_time GROUP BY 1, 2 ORDER BY step DESC"
    )
    traits_us = {
        rank: {f"duration {step}": duration, f"communication {step}": talk, f"wait {step}": wait}
        for rank, step, duration, talk, wait in firsts
    }
    return BatchRead(path, facts, contents, tuple(map(Use._make, uses)), traits_us)

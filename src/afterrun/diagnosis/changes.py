"""What differs between two runs, besides their times."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table

from afterrun.core.findings import named, some, spans
from afterrun.diagnosis.nights import Night
from afterrun.store.tables.launch import launch_variable
from afterrun.store.tables.partitions import partition
from afterrun.store.tables.profiles import profiling, rank
from afterrun.store.tables.runs import by_run, run_result


class Change(NamedTuple):
    what: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.what}: {self.before} -> {self.after}"


@dataclass(frozen=True)
class Circumstances:
    """What a run's files say of how it ran. What they do not say is absent, and never a change."""

    facts: Mapping[str, str]
    hosts: Mapping[int, str]  # by rank


def circumstances(connection: Connection, *run_ids: int) -> Circumstances:
    """Of a night's analyses together, since `analyze` records less than `run`. The last wins."""
    facts: dict[str, str] = {}
    hosts: dict[int, str] = {}
    for run_id in run_ids:
        recorded = _recorded(connection, run_id)
        facts |= recorded.facts
        hosts |= recorded.hosts
    return Circumstances(facts, hosts)


def _recorded(connection: Connection, run_id: int) -> Circumstances:
    def rows(table: Table, *names: str) -> list[Any]:
        query = by_run(table, *table.c[names]).where(run_result.c.run_id == run_id)
        return list(connection.execute(query))

    facts = {}
    for row in rows(launch_variable, "name", "value", "is_default"):
        if row.value is not None or row.is_default:
            facts[row.name] = "unset" if row.value is None else row.value
    for row in rows(profiling, "format", "least_world_size", "layout"):
        facts |= {"profiler": row.format, "ranks in the job": str(row.least_world_size)}
        facts |= {name: str(size) for name, size in json.loads(row.layout or "{}").items()}
        facts.pop("world_size", None)
    ranks = rows(rank, "rank", "is_read", "host", "profiler_version", "framework_version")
    facts["captured ranks"] = spans(row.rank for row in ranks if row.is_read)
    for name in ("profiler_version", "framework_version"):
        versions = {getattr(row, name) for row in ranks} - {None}
        facts[name.replace("_", " ")] = ", ".join(sorted(versions))
    if partitions := rows(partition, "owned_nodes", "owned_edges"):
        facts["partitions"] = str(len(partitions))
        for noun in ("nodes", "edges"):
            sizes = [getattr(row, f"owned_{noun}") for row in partitions]
            balance = max(sizes) * len(sizes) / max(sum(sizes), 1)
            facts[f"partition balance of {noun} (largest over mean)"] = f"{balance:.2f}"
    return Circumstances(
        {name: value for name, value in facts.items() if value},
        {row.rank: row.host for row in ranks if row.host},
    )


def changes(before: Circumstances, after: Circumstances) -> list[Change]:
    differing = [
        Change(name, before.facts[name], value)
        for name, value in after.facts.items()
        if before.facts.get(name, value) != value
    ]
    return [*differing, *_moves(before.hosts, after.hosts)]


def changes_by_night(connection: Connection, nights: Sequence[Night]) -> list[list[Change]]:
    """For each night, what changed since the one before it in `nights`."""
    known = [circumstances(connection, *night.run_ids) for night in nights]
    return [changes(*pair) for pair in pairwise([*known[:1], *known])]


def _moves(before: Mapping[int, str], after: Mapping[int, str]) -> Iterator[Change]:
    if moved := [number for number, host in after.items() if before.get(number, host) != host]:
        old, new = (some([*dict.fromkeys(map(it.get, moved))]) for it in (before, after))
        yield Change(f"hosts of {named('rank', moved)}", old, new)

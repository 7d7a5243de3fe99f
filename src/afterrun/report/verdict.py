"""The first screen: key figures, the findings, and what was and was not checked."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, select

from afterrun.core.findings import Finding, counted, some, spans
from afterrun.core.results import Check
from afterrun.diagnosis.summary import NightRow, number, rank_summaries, rows_of
from afterrun.report.places import Places
from afterrun.store.tables.diagnosis import night
from afterrun.store.tables.partitions import partition
from afterrun.store.tables.profiles import profiling
from afterrun.store.tables.runs import by_run, result, run_result, stage_check

_FINDINGS_ON_A_SCREEN = 5
_STAGES = {"launch": "launch settings", "profiles": "profiles", "partitions": "graph partitions"}


@dataclass(frozen=True)
class Entry:
    """A finding, and lesser ones of its kind that are folded under it."""

    finding: Finding
    more: list[Finding] = field(default_factory=list)

    @property
    def more_subjects(self) -> str:
        """`rank 8-15`, if the folded findings have subjects that can be told so briefly."""
        for key in ("rank", "partition", "variable", "host"):
            values = [finding.subject.get(key) for finding in self.more]
            if numbers := [value for value in values if isinstance(value, int)]:
                return f"{key} {spans(numbers, 5)}" if numbers == values else ""
            if None not in values:
                return some([*dict.fromkeys(values)], 3)
        return ""


class Coverage(NamedTuple):
    made: list[Check]
    unmade: list[Check]
    absent: list[str]  # stages that are no part of the run


def entries(findings: Sequence[Finding]) -> list[Entry]:
    """In the order given. The first of each kind shows, and others while the screen has room."""
    room = _FINDINGS_ON_A_SCREEN - len({finding.code for finding in findings})
    listed: list[Entry] = []
    last: dict[str, Entry] = {}
    for finding in findings:
        if finding.code in last and room <= 0:
            last[finding.code].more.append(finding)
        else:
            room -= finding.code in last
            last[finding.code] = Entry(finding)
            listed.append(last[finding.code])
    return listed


def coverage(connection: Connection, run_id: int) -> Coverage:
    """A stage's checks share a line if they have the same note."""
    query = (
        select(result.c.stage, *stage_check.c["name", "is_made", "note"])
        .join_from(run_result, result)
        .outerjoin(stage_check)
        .where(run_result.c.run_id == run_id)
        .order_by(result.c.result_id, stage_check.c.position)
    )
    rows = connection.execute(query).all()
    names = defaultdict(list)
    for row in (row for row in rows if row.name):
        names[row.stage, row.is_made, row.note].append(row.name)
    # Beside the other stages' checks, `config` or `files` would not say of what.
    lines = [
        Check(("partitions: " if stage == "partitions" else "") + ", ".join(own), is_made, note)
        for (stage, is_made, note), own in names.items()
    ]
    return Coverage(
        [line for line in lines if line.is_made],
        [line for line in lines if not line.is_made],
        [name for stage, name in _STAGES.items() if all(row.stage != stage for row in rows)],
    )


def key_figures(connection: Connection, run_id: int, places: Places) -> Iterator[tuple[str, str]]:
    """Each a value, and what it is."""
    for own in map(NightRow._make, rows_of(connection, night, run_id)):
        if own.step_ms is not None:
            steps = counted(own.step_count, "step")
            yield f"{number(own.step_ms)} ms", f"median of {steps}" if own.step_count > 1 else steps
    for about in connection.execute(by_run(profiling).where(run_result.c.run_id == run_id)):
        read = f"{len(places.read):,}"
        if about.world_size is not None:
            read += f" of {about.world_size:,}"
        elif not places.is_whole_job:
            read += f" of at least {about.least_world_size:,}"
        hosts = {places.hosts.get(rank) for rank in places.read}
        where = f", on {counted(len(hosts), 'host')}" if hosts and None not in hosts else ""
        untimed = sum(rank.step_ms is None for rank in rank_summaries(connection, run_id))
        yield read, f"ranks read{where}" + f"; {untimed:,} without step times" * (untimed > 0)
        if about.is_filtered:
            yield "In part", "only the ranks and steps asked for"
        sizes = [
            f"{size} {name.removesuffix('_parallel_size').removesuffix('_model')}"
            for name, size in json.loads(about.layout or "{}").items()
            if name.endswith("_parallel_size") and size > 1
        ]
        if sizes:
            yield " · ".join(sizes), "parallel sizes"
    if partitions := rows_of(connection, partition, run_id):
        passed = sum(verdict == "passed" for _, verdict, *_ in partitions)
        yield f"{passed:,} of {len(partitions):,}", "partitions pass every check"

"""The first screen: key figures, the findings, and what was and was not checked."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection

from afterrun.core.findings import Finding, counted
from afterrun.core.results import Check
from afterrun.diagnosis.summary import NightRow, number, rows_of
from afterrun.report.places import Places
from afterrun.store import runs
from afterrun.store.tables.diagnosis import night
from afterrun.store.tables.partitions import partition
from afterrun.store.tables.profiles import profiling
from afterrun.store.tables.runs import by_run, run_result

_FEW_FINDINGS = 5
_STAGES = {"launch": "launch settings", "profiles": "profiles", "partitions": "graph partitions"}


@dataclass(frozen=True)
class Entry:
    """A finding, and lesser ones of its kind that are folded under it."""

    finding: Finding
    more: list[Finding] = field(default_factory=list)


class Coverage(NamedTuple):
    made: list[Check]
    unmade: list[Check]
    absent: list[str]  # stages that the run had no input for


def entries(findings: Sequence[Finding]) -> list[Entry]:
    """In the order given. A kind that comes in numbers must not push the others off the screen."""
    totals = Counter(finding.code for finding in findings)
    listed: list[Entry] = []
    firsts: dict[str, Entry] = {}
    for finding in findings:
        if finding.code in firsts and len(findings) > _FEW_FINDINGS and totals[finding.code] > 2:
            firsts[finding.code].more.append(finding)
        else:
            listed.append(Entry(finding))
            firsts.setdefault(finding.code, listed[-1])
    return listed


def coverage(connection: Connection, run: runs.Run) -> Coverage:
    """Checks with the same note share a line."""
    names: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
    for check in run.checks:
        family, _, name = check.name.rpartition(": ")
        names[check.is_made, family, check.note].append(name)
    lines = [
        Check(f"{family}: {', '.join(own)}".removeprefix(": "), is_made, note)
        for (is_made, family, note), own in names.items()
    ]
    return Coverage(
        [line for line in lines if line.is_made],
        [line for line in lines if not line.is_made],
        [it for stage, it in _STAGES.items() if not runs.result_of(connection, run.run_id, stage)],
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
        elif about.least_world_size > len(places.read):
            read += f" of at least {about.least_world_size:,}"
        hosts = {places.hosts.get(rank) for rank in places.read}
        where = f", on {counted(len(hosts), 'host')}" if hosts and None not in hosts else ""
        yield read, f"ranks read{where}"
        sizes = json.loads(about.layout or "{}")
        sizes.pop("world_size", None)
        if layout := [f"{name} {size}" for name, size in sizes.items() if size != 1]:
            yield " · ".join(layout), "parallel layout"
    if partitions := rows_of(connection, partition, run_id):
        passed = sum(verdict == "passed" for _, verdict, *_ in partitions)
        yield f"{passed:,} of {len(partitions):,}", "partitions pass every check"

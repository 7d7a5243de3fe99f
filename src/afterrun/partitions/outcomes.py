"""For each partition and invariant: passed, failed, or not checked, and why not."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from afterrun.core.codes import NOT_CHECKED
from afterrun.core.findings import Finding, spans
from afterrun.core.results import Check
from afterrun.partitions.invariants import WHOLE_GRAPH, Invariant
from afterrun.partitions.log import Gap, Log

Outcome = Literal["passed", "failed", "not checked"]

_SUSPECT = Gap("it fails in the graph as a whole, and this partition may be the cause")


class CheckRow(NamedTuple):
    partition: int
    invariant: str
    outcome: Outcome
    note: str


class Outcomes:
    """`logs` has one entry for each partition; it is empty if the config could not be used."""

    def __init__(self, whole: Log, logs: Sequence[Log], invariants: Sequence[Invariant]) -> None:
        self._part_count = len(logs)
        self._invariants = invariants
        self._failed: set[tuple[int, Invariant]] = set()
        suspects: dict[Invariant, set[int]] = defaultdict(set)
        for log in (whole, *logs):
            for invariant, finding in log.errors:
                if "partition" in finding.subject:
                    self._failed.add((finding.subject["partition"], invariant))
                elif invariant not in WHOLE_GRAPH:
                    suspects[invariant].update(finding.subject.get("partitions", range(len(logs))))
        # For each invariant, why it was not made, and where; nowhere means the whole graph.
        self._gaps: dict[Invariant, dict[Gap, list[int]]] = {i: {} for i in invariants}
        self._notes: dict[tuple[int, Invariant], str] = {}
        for invariant in invariants:
            if invariant in WHOLE_GRAPH or not logs:
                if gap := _gap(whole, invariant):
                    self._gaps[invariant][gap] = []
                continue
            for partition, log in enumerate(logs):
                gap = whole.gaps.get(invariant) or _gap(log, invariant)
                if gap and (invariant in whole.gaps or (partition, invariant) not in self._failed):
                    self._gaps[invariant].setdefault(gap, []).append(partition)
                if gap := gap or (_SUSPECT if partition in suspects[invariant] else None):
                    self._notes[partition, invariant] = gap.reason

    def rows(self, partition: int) -> list[CheckRow]:
        rows = []
        for invariant in (i for i in self._invariants if i not in WHOLE_GRAPH):
            note = self._notes.get((partition, invariant), "")
            if (partition, invariant) in self._failed:
                rows.append(CheckRow(partition, invariant.label, "failed", ""))
            else:
                outcome: Outcome = "not checked" if note else "passed"
                rows.append(CheckRow(partition, invariant.label, outcome, note))
        return rows

    def checks(self) -> list[Check]:
        """A check that was made only in part counts as not made."""
        return [
            Check(
                invariant.label,
                not gaps,
                "; ".join(gap.reason + self._where(places) for gap, places in gaps.items()),
            )
            for invariant, gaps in self._gaps.items()
        ]

    def findings(self) -> list[Finding]:
        """One for each reason."""
        by_gap: dict[Gap, dict[Invariant, list[int]]] = defaultdict(dict)
        for invariant, gaps in self._gaps.items():
            for gap, places in gaps.items():
                by_gap[gap][invariant] = places
        return [
            NOT_CHECKED(
                f"Not checked, or not in full, because {gap.reason}: "
                + ", ".join(invariant.label + self._where(own) for invariant, own in places.items())
                + ".",
                advice=gap.advice,
                checks=[invariant.label for invariant in places],
                reason=gap.reason,
            )
            for gap, places in by_gap.items()
        ]

    def _where(self, partitions: list[int]) -> str:
        if len(partitions) in (0, self._part_count):
            return ""
        return f" (partition{'s' * (len(partitions) > 1)} {spans(partitions)})"


def verdict_of(rows: Sequence[CheckRow]) -> str:
    outcomes = {row.outcome for row in rows}
    return "failed" if "failed" in outcomes else "passed" if outcomes == {"passed"} else "partial"


def _gap(log: Log, invariant: Invariant) -> Gap | None:
    return log.gaps.get(invariant) or (None if invariant in log.checked else log.obstacle)

"""What the checks found, and which of them were made. An invariant is unchecked until marked."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from afterrun.core.errors import UnreadableFileError
from afterrun.core.findings import Finding
from afterrun.partitions.arrays import Array
from afterrun.partitions.config import Noun
from afterrun.partitions.invariants import Invariant

# What one partition takes on trust from the others: who a node is, where an edge runs, and how
# many edges a node has. Each is about items with new ids.
Topic = Literal["node", "edge", "degree"]

_KEPT_ITEMS = 10_000


class Gap(NamedTuple):
    """Why a check was not made, or not in full."""

    reason: str
    advice: str = "Mend the errors that were found, then run again."


DAMAGE = Gap("files or items that the check needs are damaged")


class Fault(NamedTuple):
    """One thing that is wrong with some items of one type; type -1 is for ids that do not exist.

    With a `topic`, it may be only the echo of damage elsewhere: see `blame`.
    """

    invariant: Invariant
    noun: Noun
    type_id: int
    problem: str
    feature: str | None = None
    topic: Topic | None = None


@dataclass
class Items:
    """How many items have a fault, and the first of them, each with the id that it rests on."""

    count: int = 0
    ids: Array = field(default_factory=lambda: np.empty(0, np.int64))
    witnesses: Array = field(default_factory=lambda: np.empty(0, np.int64))

    def add(self, ids: Array, witnesses: Array) -> None:
        self.count += len(ids)
        room = _KEPT_ITEMS - len(self.ids)
        self.ids = np.append(self.ids, ids[:room])
        self.witnesses = np.append(self.witnesses, witnesses[:room])


@dataclass
class Log:
    """Of one partition, or of the whole graph. `obstacle` explains checks that were never begun."""

    partition: int | None = None
    errors: list[tuple[Invariant, Finding]] = field(default_factory=list)
    faults: dict[Fault, Items] = field(default_factory=dict)
    doubts: dict[Topic, list[Array]] = field(default_factory=dict)
    remarks: list[Finding] = field(default_factory=list)
    checked: set[Invariant] = field(default_factory=set)
    gaps: dict[Invariant, Gap] = field(default_factory=dict)
    obstacle: Gap = DAMAGE
    has_edge_ids: bool = True

    def made(self, *invariants: Invariant) -> None:
        self.checked.update(invariants)

    def skip(self, reason: str, *invariants: Invariant, advice: str = DAMAGE.advice) -> None:
        for invariant in invariants:
            self.gaps.setdefault(invariant, Gap(reason, advice))

    def hindered(self, *invariants: Invariant) -> None:
        self.skip(DAMAGE.reason, *invariants)

    def error(self, invariant: Invariant, message: str, **subject: Any) -> None:
        """`partition` in the subject blames that one; `partitions` names suspects."""
        if self.partition is not None:
            message = f"Partition {self.partition}: {message}"
            subject = (
                subject if "partitions" in subject else {"partition": self.partition, **subject}
            )
        self.errors.append((invariant, invariant.code(message, **subject)))

    def unreadable(
        self, error: UnreadableFileError, invariant: Invariant = Invariant.FILES
    ) -> None:
        self.errors.append((invariant, error.finding(partition=self.partition)))

    def doubt(self, topic: Topic, ids: Array) -> None:
        """Say that other partitions cannot rely on these items. Only beside a fault of our own."""
        if len(ids):
            self.doubts.setdefault(topic, []).append(ids)

    def has_failed(self, *invariants: Invariant) -> bool:
        return any(entry[0] in invariants for entry in (*self.errors, *self.faults))

    def absorb(self, other: "Log") -> None:
        """Take over what a step of the plan found."""
        self.errors += other.errors
        self.checked |= other.checked
        self.gaps = other.gaps | self.gaps
        for topic, arrays in other.doubts.items():
            self.doubts.setdefault(topic, []).extend(arrays)

"""Findings, and the codes that classify them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["info", "warning", "error"]
Status = Literal["ok", "warning", "failed"]

SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


@dataclass(frozen=True)
class Finding:
    """One thing worth telling. `cost_ms` is the step time lost, low and high."""

    code: str
    severity: Severity
    message: str
    advice: str
    subject: Mapping[str, Any] = field(default_factory=dict)
    cost_ms: tuple[float, float] | None = None


@dataclass(frozen=True)
class Code:
    """A kind of finding. Each package lists its own in `codes.py`, and the docs are made of them.

    Calling a code makes a finding. The keywords become its subject, and must be JSON values.
    """

    name: str
    severity: Severity
    meaning: str
    advice: str

    def __call__(
        self,
        message: str,
        /,
        *,
        advice: str | None = None,
        cost_ms: tuple[float, float] | None = None,
        **subject: Any,
    ) -> Finding:
        known = {key: value for key, value in subject.items() if value is not None}
        return Finding(self.name, self.severity, message, advice or self.advice, known, cost_ms)


def status_of(findings: Iterable[Finding]) -> Status:
    severities = {finding.severity for finding in findings}
    return "failed" if "error" in severities else "warning" if "warning" in severities else "ok"


def summary_of(findings: Sequence[Finding]) -> str:
    """`1 error, 2 warnings`."""
    nouns = {"error": "error", "warning": "warning", "info": "note"}
    counts = {noun: sum(f.severity == level for f in findings) for level, noun in nouns.items()}
    return ", ".join(counted(n, noun) for noun, n in counts.items() if n) or "no findings"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """By severity, then by cost; ties keep their order."""
    return sorted(findings, key=lambda f: (-SEVERITIES.index(f.severity), -sum(f.cost_ms or ())))


def spans(numbers: Iterable[int], most: int = 12) -> str:
    """Numbers for a message, with runs joined: `0-3, 8`."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return some([f"{first}" if first == last else f"{first}-{last}" for first, last in runs], most)


def named(noun: str, numbers: Iterable[int]) -> str:
    """`rank 3`, `ranks 0-3, 8`."""
    distinct = set(numbers)
    return f"{noun}{'s' if len(distinct) > 1 else ''} {spans(distinct)}"


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few items for a message: `a, b and 7 more`."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    """`1 rank`, `1,024 ranks`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

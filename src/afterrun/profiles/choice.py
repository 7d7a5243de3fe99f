"""Which capture stands for which rank.

The aim is one profiling of one job: the newest. Each rule below passes over captures that do not
belong to it, and a rank that is left with none is missing rather than filled in from the past.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from afterrun.core.limits import MAX_RANKS
from afterrun.profiles.model import Capture

# More than hosts' clocks differ by, and less than lies between two launches of a job.
SAME_PROFILING_S = 600
_SAME_PROFILING_ON_HOST_S = 120  # its ranks share a clock
_ZONE_STEP_S, _WIDEST_ZONE_GAP_S = 1800, 14 * 3600

Clock = Callable[[Capture], float]
Rule = Callable[[list[Capture], Clock], Iterator[tuple[Capture, str]]]

NO_RANK = "it does not say which rank it is"
OTHER_JOB = "it belongs to another job"
EARLIER = "an earlier profiling"
RAW_DATA = "raw data of another profiler"
FOREIGN = (NO_RANK, OTHER_JOB, RAW_DATA)  # reasons that say nothing of this job's ranks


@dataclass(frozen=True)
class Choice:
    capture: Capture
    is_chosen: bool
    reason: str


def captured_at(capture: Capture) -> str | None:
    """ISO 8601: in UTC if the profiler recorded the time, else as the name has it."""
    if capture.ended_at_s is not None:
        return datetime.fromtimestamp(capture.ended_at_s, UTC).isoformat(timespec="seconds")
    if capture.named_at_s is not None:
        return datetime.fromtimestamp(capture.named_at_s, UTC).isoformat()[:19]
    return None


def choose(captures: Sequence[Capture]) -> list[Choice]:
    """A verdict on every capture, by rank, the chosen one first."""
    captures = _numbered(captures)
    clock, basis = _clock(captures)
    reasons = {id(c): NO_RANK for c in captures if c.rank is None or c.rank >= MAX_RANKS}
    for rule in _RULES:
        left = [capture for capture in captures if id(capture) not in reasons]
        if left:
            left.sort(key=lambda capture: (clock(capture), capture.source.path), reverse=True)
            reasons |= {id(capture): reason for capture, reason in rule(left, clock)}
    counts = Counter(capture.rank for capture in captures)
    reasons |= {id(c): reason for c, reason in _lagging(captures, reasons, clock)}

    def verdict(capture: Capture) -> Choice:
        if id(capture) in reasons:
            return Choice(capture, False, reasons[id(capture)])
        count = counts[capture.rank]
        return Choice(
            capture, True, f"the latest of {count}, by {basis}" if count > 1 else "the only one"
        )

    def order(choice: Choice) -> tuple[bool, int, bool, float]:
        rank = choice.capture.rank
        return rank is None, rank or 0, not choice.is_chosen, -clock(choice.capture)

    return sorted(map(verdict, captures), key=order)


def reconsidered(choices: Sequence[Choice], steps: Mapping[int, frozenset[int]]) -> list[Choice]:
    """The choices, given each rank's steps. A large trace tells them only once it is read."""
    chosen = {choice.capture.rank: choice.capture for choice in choices if choice.is_chosen}
    captures = [replace(chosen[rank], steps=own) for rank, own in steps.items()]
    stale = {capture.rank: why for capture, why in _other_steps(captures, _clock(captures)[0])}
    return [
        Choice(c.capture, False, stale[c.capture.rank])
        if c.is_chosen and c.capture.rank in stale
        else c
        for c in choices
    ]


def _numbered(captures: Sequence[Capture]) -> Sequence[Capture]:
    """Where no capture has a rank, number them by host and device, if they tell those."""
    if not captures or any(capture.rank is not None or capture.damage for capture in captures):
        return captures
    places = [(c.host_uid or c.host or "", c.device) for c in captures]
    if len(set(places)) > 1 and any(device is None for _, device in places):
        return captures
    if places[0][1] is None and len({capture.steps for capture in captures}) < len(captures):
        return captures  # the same steps twice: several processes, not one profiled again
    ranks = {place: rank for rank, place in enumerate(sorted(set(places)))}
    return [replace(c, rank=ranks[place]) for c, place in zip(captures, places, strict=True)]


def _clock(captures: Sequence[Capture]) -> tuple[Clock, str]:
    """The one measure of time by which all captures are compared, and its description."""
    named = [capture.named_at_s for capture in captures]
    if None not in named and not _spans_time_zones(captures):
        return (lambda capture: capture.named_at_s or 0.0), "the time in its name"
    if any(capture.ended_at_s is not None for capture in captures):
        # A name holds local time. Captures with both times tell the zone for those with one.
        zones = [c.ended_at_s - c.named_at_s for c in captures if c.ended_at_s and c.named_at_s]
        zone_s = median(zones) if zones else 0.0
        return (
            lambda c: c.ended_at_s or (c.named_at_s + zone_s if c.named_at_s else 0.0)
        ), "the end time that the profiler recorded"
    if any(named):
        return (lambda capture: capture.named_at_s or 0.0), "the time in its name"
    return (lambda _: 0.0), "name, since none has a time"


def _spans_time_zones(captures: Sequence[Capture]) -> bool:
    """Whether hosts wrote their names in different time zones, each keeping to its own."""
    offsets: dict[str | None, set[int]] = defaultdict(set)
    for c in captures:
        if c.named_at_s is None or c.ended_at_s is None:
            return False
        offsets[c.host].add(round((c.named_at_s - c.ended_at_s) / _ZONE_STEP_S) * _ZONE_STEP_S)
    zones = set().union(*offsets.values())
    is_steady = all(len(own) == 1 for own in offsets.values())
    return is_steady and len(zones) > 1 and max(map(abs, zones)) <= _WIDEST_ZONE_GAP_S


def _other_jobs(newest_first: list[Capture], _: Clock) -> Iterator[tuple[Capture, str]]:
    newest = next((c for c in newest_first if c.form != "unparsed"), newest_first[0])
    alike = [capture for capture in newest_first if capture.source.format == newest.source.format]
    size = next((capture.world_size for capture in alike if capture.world_size), None)
    layout = next((capture.layout for capture in alike if capture.layout), None)
    for capture in newest_first:
        if capture.source.format != newest.source.format and capture.form == "unparsed":
            yield capture, RAW_DATA
        elif capture.source.format != newest.source.format:
            yield capture, f"{OTHER_JOB}: {capture.source.format}, not {newest.source.format}"
        elif capture.world_size not in (None, size):
            yield capture, f"{OTHER_JOB}: {capture.world_size} ranks, not {size}"
        elif capture.layout not in (None, layout):
            yield capture, f"{OTHER_JOB}: its parallel sizes differ"


def _other_launches(newest_first: list[Capture], _: Clock) -> Iterator[tuple[Capture, str]]:
    launch_id = next((capture.launch_id for capture in newest_first if capture.launch_id), None)
    for capture in newest_first:
        if capture.launch_id not in (None, launch_id):
            yield capture, f"{EARLIER}: it is from another launch"


def _long_before(newest_first: list[Capture], clock: Clock) -> Iterator[tuple[Capture, str]]:
    reached_s = newest_s = clock(newest_first[0])
    host_reached_s: dict[str | None, float] = {}
    for capture in filter(clock, newest_first):
        time_s = clock(capture)
        host_gap_s = host_reached_s.get(capture.host, time_s) - time_s if capture.host else 0
        if reached_s - time_s <= SAME_PROFILING_S and host_gap_s <= _SAME_PROFILING_ON_HOST_S:
            reached_s = host_reached_s[capture.host] = time_s
        else:
            yield capture, f"{EARLIER}: {_duration(newest_s - time_s)} older"


def _other_steps(newest_first: list[Capture], clock: Clock) -> Iterator[tuple[Capture, str]]:
    stepped = [capture for capture in newest_first if capture.steps]
    if stepped:
        newest = max(stepped, key=lambda capture: (clock(capture), max(capture.steps)))
        for capture in stepped:
            if capture.steps.isdisjoint(newest.steps):
                steps = f"it ends at step {max(capture.steps)}, not {max(newest.steps)}"
                yield capture, f"{EARLIER}: {steps}"


def _superseded(newest_first: list[Capture], clock: Clock) -> Iterator[tuple[Capture, str]]:
    """One capture a rank. Folders that share a rank are rivals: the newer is taken, whole.

    So `host0/` and `host1/` add up, while `try1/` never fills the gaps of `try2/`.
    """
    passed_over: list[tuple[Capture, str]] = []

    def settle(captures: list[Capture], depth: int) -> list[Capture]:
        branches: dict[Path | int, list[Capture]] = defaultdict(list)
        for capture in captures:
            parts = capture.source.path.parts
            branches[Path(parts[depth]) if depth < len(parts) - 1 else id(capture)].append(capture)
        taken: dict[int | None, Capture] = {}
        settled = [settle(it, depth + 1) if len(it) > 1 else it for it in branches.values()]
        # At the same time, as with a copy of one capture, the fuller folder wins.
        for kept in sorted(settled, key=lambda it: (max(map(clock, it)), len(it)), reverse=True):
            if not (rival := next((taken[c.rank] for c in kept if c.rank in taken), None)):
                taken |= {capture.rank: capture for capture in kept}
                continue
            for capture in kept:
                apart = f"it lies with an earlier capture of rank {rival.rank}"
                passed_over.append(
                    (capture, "another is as late or later" if capture.rank in taken else apart)
                )
        return list(taken.values())

    settle(newest_first, 0)
    return iter(passed_over)


def _lagging(
    captures: Sequence[Capture], reasons: dict[int, str], clock: Clock
) -> Iterator[tuple[Capture, str]]:
    """A rank that missed the last of several profilings in quick succession, with like steps.

    It has fewer captures than the others, and its latest is nearer to their last but one.
    """
    times_s: dict[int | None, list[float]] = defaultdict(list)
    for capture in captures:
        if clock(capture) and not reasons.get(id(capture), "").startswith(FOREIGN):
            times_s[capture.rank].append(clock(capture))
    chosen = [capture for capture in captures if id(capture) not in reasons and clock(capture)]
    most = max((len(times_s[capture.rank]) for capture in chosen), default=0)
    if most < 2:
        return
    full = [sorted(times_s[c.rank]) for c in chosen if len(times_s[c.rank]) == most]
    latest_s, previous_s = median(t[-1] for t in full), median(t[-2] for t in full)
    for capture in chosen:
        is_nearer_previous = abs(clock(capture) - previous_s) < abs(clock(capture) - latest_s)
        if len(times_s[capture.rank]) < most and is_nearer_previous:
            yield capture, f"{EARLIER}: {_duration(latest_s - clock(capture))} older"


def _duration(seconds: float) -> str:
    for unit, length_s in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:,.0f} {unit}"
    return f"{seconds:.0f} s"


_RULES: tuple[Rule, ...] = (_other_jobs, _other_launches, _long_before, _other_steps, _superseded)

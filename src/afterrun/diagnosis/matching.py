"""Finding the operators of different ranks that are one meeting: a collective, or an exchange."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from afterrun.diagnosis.operators import Operators
from afterrun.diagnosis.robust import Floats, Ints

_MOST_OFFSETS = 32
_END_SLACK_MS = 0.05


def meetings(ops: Operators) -> Ints:
    """A number for each operator, shared by those that meet. Some numbers go unused."""
    meeting = np.arange(len(ops.series_of), dtype=np.int32)
    _match_collectives(ops, meeting)
    if not np.isnan(ops.start_ms[0]):
        for ours, theirs in _exchanges(ops):
            meeting[theirs] = ours
    # An operator with no duration would pass for the last to come. It meets no one.
    if len(untimed := np.flatnonzero(ops.elapse_ms == 0)):
        meeting[untimed] = -1 - untimed
        _, firsts, same = np.unique(meeting, return_index=True, return_inverse=True)
        return firsts[same].astype(np.int32)
    return meeting


def _match_collectives(ops: Operators, meeting: Ints) -> None:
    """Members issue a group's collectives in one order. If some lack a few, the counter tells."""
    alike = defaultdict(list)
    for series, (first, end) in zip(ops.series, pairwise(ops.first.tolist()), strict=True):
        if not series.is_p2p:
            alike[series.group_key, series.op_kind].append((first, end))
    # Sends and receives move a group's counter on, and not alike for all its members.
    uncounted = {None, *(series.group_key for series in ops.series if series.is_p2p)}
    for (group_key, _), ranges in alike.items():
        is_shifted = group_key not in uncounted and _is_shifted(ops, ranges)
        if len({end - first for first, end in ranges}) == 1 and not is_shifted:
            for first, end in ranges[1:]:
                meeting[first:end] = meeting[slice(*ranges[0])]
        elif group_key is not None and ops.sequence is not None:
            members = np.concatenate([np.arange(*each) for each in ranges])
            members = members[~np.isnan(ops.sequence[members])]
            _, firsts, same = np.unique(
                ops.sequence[members], return_index=True, return_inverse=True
            )
            meeting[members] = members[firsts][same]


def _is_shifted(ops: Operators, ranges: list[tuple[int, int]]) -> bool:
    """Whether the members' counters overlap, but begin at different numbers."""
    if ops.sequence is None:
        return False
    firsts, lasts = ops.sequence[np.array(ranges) - (0, 1)].T
    return bool(firsts.min() < firsts.max() <= lasts.min())


def _exchanges(ops: Operators) -> Iterator[tuple[Ints, Ints]]:
    """Sends and receives, paired. Their counters are each rank's own, so their ends must tell."""
    end_ms = ops.start_ms + ops.elapse_ms
    for line in _lines(ops):
        left = line[0][np.argsort(end_ms[line[0]])]
        for following in line[1:]:
            theirs = following[np.argsort(end_ms[following])]
            is_free = np.ones(len(theirs), bool)
            if 0 < len(left) <= len(theirs):
                nearest, miss_ms = _align(end_ms[left], end_ms[theirs])
                shorter_ms = np.minimum(ops.elapse_ms[left], ops.elapse_ms[theirs[nearest]])
                is_pair = miss_ms <= shorter_ms + _END_SLACK_MS
                is_pair[1:] &= nearest[1:] != nearest[:-1]
                is_free[nearest[is_pair]] = False
                yield left[is_pair], theirs[nearest[is_pair]]
            left = theirs[is_free]


def _lines(ops: Operators) -> Iterator[list[Ints]]:
    """Each rank's operators, along lines of ranks in which only neighbours exchange.

    A line is two ranks that name each other, or else a group's members, as in a pipeline.
    """
    lines: dict[object, dict[int, list[Ints]]] = defaultdict(lambda: defaultdict(list))
    for series, (first, end) in zip(ops.series, pairwise(ops.first.tolist()), strict=True):
        if not series.is_p2p:
            continue
        own, peers = np.arange(first, end), ops.peer_rank[first:end]
        if np.isnan(peers).any():
            lines[series.group_key][series.rank].append(own)
            continue
        for peer in set(peers.tolist()):
            lines[frozenset((series.rank, peer))][series.rank].append(own[peers == peer])
    for key, line in lines.items():
        if key is not None or len(line) == 2:  # or nothing tells who is next to whom
            yield [np.concatenate(line[rank]) for rank in sorted(line)]


def _align(ours_ms: Floats, theirs_ms: Floats) -> tuple[Ints, Floats]:
    """For each of our ends the nearest of theirs, under the clock offset that fits best."""
    spare = len(theirs_ms) - len(ours_ms)
    if not spare:
        offsets_ms = theirs_ms - ours_ms
        return np.arange(len(ours_ms)), abs(offsets_ms - np.sort(offsets_ms)[len(ours_ms) // 2])
    shifted_ms = theirs_ms[: min(spare + 1, _MOST_OFFSETS), None] + (ours_ms - ours_ms[0])
    nearest = np.searchsorted((theirs_ms[1:] + theirs_ms[:-1]) / 2, shifted_ms)
    misses_ms = abs(theirs_ms[nearest] - shifted_ms)
    best = misses_ms.sum(axis=1).argmin()
    return nearest[best], misses_ms[best]

"""Replaying steps with faults taken out, to see how much sooner they would have ended.

A meeting ends one transfer after its last member arrives. The replay follows only how far each
rank is ahead of the recording, so with nothing taken out it gives the recording exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afterrun.diagnosis.robust import Floats, Ints
from afterrun.diagnosis.waits import Trace


class Repair(NamedTuple):
    """For each trace, the operators that would be reached sooner without a fault, and how much."""

    column: int  # a rank that feels the fault
    savings: Sequence[tuple[Ints, Floats]]


def costs_ms(traces: Sequence[Trace], repairs: Sequence[Repair]) -> Floats | None:
    """Time that each fault loses, by step, if it is the only one: two can hide each other.

    `None` if a fault's rank waits for partners that are not known, or if the ranks' orders of
    operators contradict each other, as overlapped ones can.
    """
    faults = np.arange(len(repairs))
    columns = [repair.column for repair in repairs]
    # A world for each fault, in which all the others are repaired, and last one with none left.
    ahead_ms = np.zeros((len(traces[0].first) - 1, len(repairs) + 1))
    lost_ms = [np.zeros(len(repairs))]
    for index, trace in enumerate(traces):
        if not _play(trace, [repair.savings[index] for repair in repairs], ahead_ms):
            return None
        lost_ms.append(ahead_ms[columns, -1] - ahead_ms[columns, faults])
    return np.diff(lost_ms, axis=0).T if np.isfinite(lost_ms).all() else None


def _play(trace: Trace, savings: Sequence[tuple[Ints, Floats]], ahead_ms: Floats) -> bool:
    heads, lead_ms, gain_ms = _fold(trace, savings)
    _, meeting, absent = np.unique(trace.meeting[heads], return_inverse=True, return_counts=True)
    worlds = np.arange(ahead_ms.shape[1])
    least_ms = np.full((len(absent), len(worlds)), np.inf)
    bounds = np.searchsorted(heads, trace.first)
    at, ends = bounds[:-1].copy(), bounds[1:]
    waiting = moved = np.flatnonzero(at < ends)
    while len(moved):
        reached = meeting[at[moved]]
        np.subtract.at(absent, reached, 1)
        cells = (reached[:, None] * len(worlds) + worlds).ravel()
        np.minimum.at(least_ms.ravel(), cells, (ahead_ms[moved] + lead_ms[at[moved]]).ravel())
        moved = waiting[absent[meeting[at[waiting]]] == 0]
        ahead_ms[moved] = least_ms[meeting[at[moved]]] + gain_ms[at[moved]]
        at[moved] += 1
        moved, waiting = moved[at[moved] < ends[moved]], waiting[at[waiting] < ends[waiting]]
    return not len(waiting)


def _fold(trace: Trace, savings: Sequence[tuple[Ints, Floats]]) -> tuple[Ints, Floats, Floats]:
    """Fold each run of meetings of the same ranks into its first, as no one else bears on it.

    Returns the runs' first operators and, by world, their leads and what the rest of a run gains.
    """
    meeting = trace.meeting
    before = np.roll(meeting, 1)
    before[trace.first[:-1]] = -1
    sizes = np.bincount(meeting).astype(np.int32)
    someones = np.empty_like(meeting)
    someones[meeting] = before
    is_break = (before < 0) | (before != someones[meeting]) | (sizes[before] != sizes[meeting])
    begins_run = np.zeros(len(meeting), bool)
    begins_run[meeting[is_break]] = True
    heads = np.flatnonzero(begins_run[meeting])

    leads_ms, gains_ms = np.empty((2, len(heads), len(savings) + 1), np.float32)
    # Nothing tells what would hold up a loose rank, so it is taken to hold up no one.
    is_loose = np.repeat(trace.is_loose, np.diff(trace.first))
    for world in range(len(savings) + 1):
        lead_ms = np.where(is_loose, np.inf, trace.wait_ms)
        for fault, (operators, saved_ms) in enumerate(savings):
            if fault != world:
                lead_ms[operators] += saved_ms
        least_ms = np.full(len(meeting), np.inf, np.float32)
        np.minimum.at(least_ms, meeting, lead_ms)
        least_ms[begins_run] = 0
        leads_ms[:, world] = lead_ms[heads]
        gains_ms[:, world] = np.add.reduceat(least_ms[meeting], heads)
    return heads, leads_ms, gains_ms

"""What the operators tell: who waited, who was waited for, and the work between operators.

Only durations, and differences between two times of one rank, are used: clocks need not agree.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from sqlalchemy import Connection

from afterrun.diagnosis.matching import meetings
from afterrun.diagnosis.operators import Operators, Series, load_operators
from afterrun.diagnosis.robust import Flags, Floats, Ints
from afterrun.diagnosis.timings import Timings

_MOST_KEPT_OPERATORS = 1_200_000  # beyond the first step
_NEGLIGIBLE = 0.02  # of a step


@dataclass(frozen=True)
class Trace:
    """One step's operators, rank after rank, each rank's in the order in which they started."""

    row: int
    series: Sequence[Series]
    first: Ints  # where each rank begins, and last where all end
    series_of: Ints
    meeting: Ints
    gap_ms: Floats  # since the rank's last operator ended; 0 if nothing tells
    wait_ms: Floats
    transfer_ms: Floats
    is_loose: Flags  # by rank: whether it waits much for partners that are not known

    def of(self, column: int) -> slice:
        return slice(self.first[column], self.first[column + 1])


@dataclass
class Waits:
    """Matrices of step by rank, with NaN where there are no operators."""

    elapse_ms: Floats
    wait_ms: Floats
    lateness_ms: Floats  # how much longer the others in its meetings took
    gap_ms: Floats
    span_ms: Floats
    traces: list[Trace] = field(default_factory=list)
    # Group and kind -> count, elapse and wait, summed over ranks and steps.
    kinds: dict[tuple[str | None, str], Floats] = field(
        default_factory=lambda: defaultdict(lambda: np.zeros(3))
    )
    is_chained: bool = True  # whether the members of a meeting leave it together


def measure_waits(
    connection: Connection, timings: Timings, series: Mapping[int, Sequence[Series]]
) -> Waits:
    waits = Waits(*np.full((5, *timings.duration_ms.shape), np.nan))
    unknown_ms = np.full(len(timings.places), np.nan)
    ended_ms, last_step, kept, disorder = unknown_ms, None, 0, []
    for row, own in series.items():
        step = timings.steps[row]
        ops = load_operators(connection, timings.result_id, own, is_marked=step is not None)
        meeting = meetings(ops)
        wait_ms, loose_ms = _add_waits(waits, row, ops, meeting)
        if np.isnan(ops.start_ms[0]):
            disorder.append(True)
            continue
        ended_ms = (ended_ms if step is not None and last_step == step - 1 else unknown_ms).copy()
        is_first = np.isnan(ended_ms) & ~np.isnan(waits.elapse_ms[row])
        order, first, gap_ms = _add_gaps(waits, row, ops, ended_ms)
        last_step, span_ms = step, np.fmax.reduce(waits.span_ms[row])
        allowed_ms = wait_ms.sum() / 2 + _NEGLIGIBLE * np.nansum(waits.span_ms[row])
        disorder.append(bool(_scatter_ms(ops, meeting) > allowed_ms))
        if kept < _MOST_KEPT_OPERATORS:
            kept += len(order)
            if timings.is_in_step:  # what the operators leave of a step lies before the first
                gap_ms[first[:-1][is_first]] = np.fmax(
                    timings.duration_ms[row] - waits.span_ms[row], 0
                )[is_first]
            arrays = ops.series_of[order], meeting[order], gap_ms, wait_ms[order]
            is_loose = (loose_ms > _NEGLIGIBLE * span_ms) | (np.diff(first) == 0)
            transfer_ms = (ops.elapse_ms - wait_ms)[order]
            waits.traces.append(Trace(row, own, first, *arrays, transfer_ms, is_loose))
    waits.is_chained = 2 * sum(disorder) < len(disorder)
    return waits


def _add_waits(waits: Waits, row: int, ops: Operators, meeting: Ints) -> tuple[Floats, Floats]:
    """Each operator's wait, and how long each rank waits for partners that are not known.

    The member that takes least came last, so what any other takes beyond that is waiting.
    Profilers' own figures for waiting are not used: they often book it as idle time.
    """
    elapse_ms, starts = ops.elapse_ms, ops.first[:-1]
    shortest_ms = np.full(len(meeting), np.inf, np.float32)
    np.minimum.at(shortest_ms, meeting, elapse_ms)
    others = (np.bincount(meeting) - 1).astype(np.float32)[meeting]
    wait_ms = elapse_ms - shortest_ms[meeting]
    their_wait_ms = np.bincount(meeting, wait_ms).astype(np.float32)[meeting] - wait_ms
    lateness_ms = np.maximum(their_wait_ms / np.maximum(others, 1) - wait_ms, 0)

    # A send or receive with no partner is measured against the quickest of its series.
    is_p2p = np.array([each.is_p2p for each in ops.series], bool)[ops.series_of]
    beyond_ms = (elapse_ms - np.minimum.reduceat(elapse_ms, starts)[ops.series_of]) * (others == 0)
    columns = np.array([each.column for each in ops.series])
    sums = [
        np.add.reduceat(values, starts, dtype=float)
        for values in (elapse_ms, wait_ms + beyond_ms * is_p2p, lateness_ms, beyond_ms)
    ]
    # If a whole series has none, the profiler's figure is the better one.
    booked_ms = np.array([it.booked_wait_ms if it.is_p2p else 0 for it in ops.series], float)
    is_unmet = np.add.reduceat(others, starts) == 0
    sums[1] = np.fmax(sums[1], np.minimum(booked_ms, sums[0]) * is_unmet)
    by_rank = [np.bincount(columns, each)[columns] for each in sums[:3]]
    waits.elapse_ms[row, columns], waits.wait_ms[row, columns] = by_rank[:2]
    if others.any():
        waits.lateness_ms[row, columns] = by_rank[2]
    for series, totals in zip(ops.series, np.c_[np.diff(ops.first), *sums[:2]], strict=True):
        waits.kinds[series.group_key, series.op_kind] += totals
    return wait_ms, np.bincount(columns, sums[3], waits.wait_ms.shape[1]).astype(float)


def _add_gaps(
    waits: Waits, row: int, ops: Operators, ended_ms: Floats
) -> tuple[Ints, Ints, Floats]:
    """The order of a trace, where each rank begins in it, and its gaps. Moves `ended_ms` on."""
    columns = [each.column for each in ops.series]
    first = ops.first[np.searchsorted(columns, np.arange(len(ended_ms) + 1))]
    order, gap_ms = np.empty_like(ops.series_of), np.empty_like(ops.elapse_ms)
    for column, (begin, end) in enumerate(pairwise(first.tolist())):
        if begin == end:
            ended_ms[column] = np.nan
            continue
        own = order[begin:end] = begin + np.argsort(ops.start_ms[begin:end], kind="stable")
        start_ms = ops.start_ms[own]
        busy_until_ms = np.maximum.accumulate(start_ms + ops.elapse_ms[own])
        gap_ms[begin] = start_ms[0] - ended_ms[column]
        gap_ms[begin + 1 : end] = start_ms[1:] - busy_until_ms[:-1]
        waits.span_ms[row, column] = busy_until_ms[-1] - np.fmin(start_ms[0], ended_ms[column])
        ended_ms[column] = busy_until_ms[-1]
    gap_ms = np.fmax(gap_ms, 0)
    present = np.flatnonzero(np.diff(first))
    waits.gap_ms[row, present] = np.add.reduceat(gap_ms, first[present], dtype=float)
    return order, first, gap_ms


def _scatter_ms(ops: Operators, meeting: Ints) -> float:
    """How far members disagree on the time from the end of one collective to that of the next."""
    interval_ms = np.diff(ops.start_ms + ops.elapse_ms, prepend=0).astype(np.float32)
    is_counted = ~np.array([each.is_p2p for each in ops.series], bool)[ops.series_of]
    is_counted[ops.first[:-1]] = False
    # A meeting's number is the index of one of its operators.
    return float(
        abs(interval_ms - interval_ms[meeting]).sum(where=is_counted & is_counted[meeting])
    )

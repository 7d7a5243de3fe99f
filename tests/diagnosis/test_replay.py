import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterrun.diagnosis.replay import Repair, costs_ms
from afterrun.diagnosis.waits import Trace


def _play(meetings, gaps_ms, count):
    """The slow and plain way: each rank's last end, and each member's wait."""
    clock_ms, waits_ms = [0.0] * count, {}
    for number, members in enumerate(meetings):
        arrivals_ms = {rank: clock_ms[rank] + gaps_ms[rank, number] for rank in members}
        for rank in members:
            waits_ms[rank, number] = max(arrivals_ms.values()) - arrivals_ms[rank]
            clock_ms[rank] = max(arrivals_ms.values()) + 1
    return clock_ms, waits_ms


def _trace(ops, waits_ms, count):
    first = np.searchsorted([rank for rank, _ in ops], range(count + 1))
    numbers = [number for _, number in ops]
    meeting, waits = np.array([numbers.index(n) for n in numbers]), np.float32(waits_ms)
    return Trace(0, [], first, meeting, meeting, waits, waits, waits, np.zeros(count, bool))


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_equals_playing_the_step_again(seed, count):
    rng = random.Random(seed)
    groups = [rng.sample(range(count), rng.randint(1, count)) for _ in range(12)]
    meetings = [group for group in groups for _ in range(rng.randint(1, 3))] + [range(count)]
    sound_ms = {(rank, n): rng.uniform(1, 3) for n, group in enumerate(meetings) for rank in group}
    lost_ms = {op: rng.uniform(0, 2) * (op[0] < 2) for op in sound_ms}

    def played(*slow):
        gaps_ms = {op: ms + lost_ms[op] * (op[0] in slow) for op, ms in sound_ms.items()}
        return _play(meetings, gaps_ms, count)

    ops, waits_ms = sorted(sound_ms), played(0, 1)[1]
    trace = _trace(ops, [waits_ms[op] for op in ops], count)
    lost = np.array([lost_ms[op] for op in ops])
    owns = [np.arange(len(ops))[trace.of(rank)] for rank in (0, 1)]
    repairs = [Repair(rank, [(own, lost[own])]) for rank, own in enumerate(owns)]
    expected = [played(rank)[0][rank] - played()[0][rank] for rank in (0, 1)]
    assert costs_ms([trace], repairs)[:, 0] == pytest.approx(expected, abs=1e-3)


def test_contradictory_orders_give_no_cost():
    trace = _trace([(0, "a"), (0, "b"), (1, "b"), (1, "a")], [0] * 4, 2)
    assert costs_ms([trace], [Repair(0, [(np.array([0]), np.array([1.0]))])]) is None

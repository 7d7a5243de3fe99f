"""A run's ranks and step times, as matrices of step by rank."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Select, func, select

from afterrun.diagnosis.robust import Floats, mean, median
from afterrun.store import bulk
from afterrun.store.tables.profiles import link, op_series, profiling, rank, step_time

_IN_STEP_SPREAD = 0.02  # of a step
_UNMARKED = -(1 << 52)  # stands for a NULL step


class Place(NamedTuple):
    rank: int
    host: str | None = None
    device: int | None = None
    stage: int | None = None

    def __str__(self) -> str:
        """`37 (node004, device 5)`."""
        device = None if self.device is None else f"device {self.device}"
        where = ", ".join(filter(None, (self.host, device)))
        return f"{self.rank} ({where})" if where else str(self.rank)


@dataclass(frozen=True)
class Timings:
    """A rank's index in `places` is its column in every matrix of diagnosis."""

    result_id: int
    profiling: Any
    places: list[Place]  # of the ranks that were read
    all_places: dict[int, Place]
    steps: list[int | None]
    duration_ms: Floats
    computing_ms: Floats
    free_ms: Floats
    exposed_ms: Floats
    overlapped_ms: Floats
    wait_ms: Floats  # where the profiler itself totals it

    @cached_property
    def column_of(self) -> dict[int, int]:
        return {place.rank: column for column, place in enumerate(self.places)}

    @cached_property
    def columns_by_host(self) -> dict[str, list[int]]:
        by_host: dict[str, list[int]] = {}
        for column, place in enumerate(self.places):
            if place.host:
                by_host.setdefault(place.host, []).append(column)
        return by_host

    @cached_property
    def work_ms(self) -> Floats:
        """Time outside communication. A rank that only waits for another has no more of it."""
        parts_ms = self.computing_ms + self.free_ms
        return np.where(np.isnan(parts_ms), self.duration_ms - self.exposed_ms, parts_ms)

    @cached_property
    def each_step_ms(self) -> Floats:
        return np.asarray(median(self.duration_ms, axis=1))

    @cached_property
    def step_ms(self) -> float:
        return float(median(self.each_step_ms))

    @cached_property
    def is_in_step(self) -> bool:
        """Whether all ranks' steps are about as long, as they are if ranks wait for each other."""
        durations_ms = mean(self.duration_ms)
        spread_ms = np.fmax.reduce(durations_ms) - np.fmin.reduce(durations_ms)
        return bool(spread_ms < _IN_STEP_SPREAD * self.step_ms)

    def typical_rows(self, count: int) -> list[int]:
        """The steps that most ranks have, and of those the nearest to the median in length."""
        lacking = np.isnan(self.duration_ms).sum(axis=1)
        return sorted(np.lexsort((abs(self.each_step_ms - self.step_ms), lacking))[:count].tolist())

    @property
    def is_whole_job(self) -> bool:
        return bool(len(self.places) >= self.profiling.least_world_size)


def fetch_floats(connection: Connection, query: Select[Any]) -> Floats:
    """A query's rows as a matrix, with NaN for NULL."""
    values = np.fromiter(chain.from_iterable(bulk.tuples(connection, query)), float)
    values[np.isinf(values)] = np.nan
    return values.reshape(-1, len(query.selected_columns))


def load_timings(connection: Connection, result_id: int) -> Timings:
    about = connection.execute(select(profiling).where(profiling.c.result_id == result_id)).one()
    placed = select(*rank.c["is_read", "rank", "host", "device", "stage"])
    ranks = list(bulk.tuples(connection, placed.where(rank.c.result_id == result_id)))
    all_places = {row[1]: Place(*row[1:]) for row in ranks}
    places = sorted(all_places[row[1]] for row in ranks if row[0])
    numbers = np.array([place.rank for place in places])

    time = step_time.c
    query = select(
        time.rank,
        func.coalesce(time.step, _UNMARKED),
        time.is_warm_up,
        *time["duration_us", "computing_us", "free_us"],
        func.coalesce(
            time.exposed_communication_us, time.communication_us, time.transit_us + time.wait_us
        ),
        *time["overlapped_us", "wait_us"],
    ).where(time.result_id == result_id)
    rows = fetch_floats(connection, query)
    steps = _compared_steps(connection, result_id, rows[:, 1], rows[:, 2] == 1)
    rows = rows[np.take(steps, np.searchsorted(steps, rows[:, 1]), mode="clip") == rows[:, 1]]
    # Of a process's several devices, the others wait for the one that communicates least.
    rows = rows[np.argsort(-rows[:, 6], kind="stable")]
    matrices = np.full((6, len(steps), len(places)), np.nan)
    at = np.searchsorted(steps, rows[:, 1]), np.searchsorted(numbers, rows[:, 0])
    matrices[:, at[0], at[1]] = np.where(rows[:, 3:] >= 0, rows[:, 3:] / 1000, np.nan).T
    named = [None if step == _UNMARKED else step for step in steps]
    return Timings(result_id, about, places, all_places, named, *matrices)


def _compared_steps(connection: Connection, result_id: int, steps: Any, is_first: Any) -> list[int]:
    """Unmarked time and the job's very first step count only if there is nothing else."""
    found = set(map(int, steps.tolist()))
    for table in (op_series, link):
        if not found:
            query = select(func.coalesce(table.c.step, _UNMARKED)).distinct()
            found = set(connection.scalars(query.where(table.c.result_id == result_id)))
    usual = found - {_UNMARKED, *steps[is_first].tolist()}
    return sorted(usual or found or {_UNMARKED})

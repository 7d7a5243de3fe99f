"""All that is known of one run, gathered once for the checks to share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sqlalchemy import Connection

from afterrun.diagnosis.operators import Series, load_series
from afterrun.diagnosis.robust import Floats, mean, median
from afterrun.diagnosis.roles import Roles, find_roles
from afterrun.diagnosis.thresholds import Thresholds
from afterrun.diagnosis.timings import Timings, load_timings
from afterrun.diagnosis.waits import Waits, measure_waits


@dataclass(frozen=True)
class Evidence:
    thresholds: Thresholds
    timings: Timings
    series: dict[int, list[Series]]
    roles: Roles
    waits: Waits

    @cached_property
    def step_ms(self) -> float:
        """The median step; failing that, the time that its operators cover. NaN if neither."""
        covered = (self.waits.span_ms, self.waits.elapse_ms)
        choices = [self.timings.step_ms, *(median(np.fmax.reduce(it, 1)) for it in covered)]
        return next((float(choice) for choice in choices if choice > 0), np.nan)

    @property
    def min_cost_ms(self) -> float:
        return self.step_ms * self.thresholds.min_cost_percent / 100

    @property
    def min_excess_ms(self) -> float:
        return self.step_ms * self.thresholds.min_excess_percent / 100

    @cached_property
    def work_ms(self) -> Floats:
        """Time outside communication, by step and rank."""
        has_step_times = not np.isnan(self.timings.work_ms).all()
        return self.timings.work_ms if has_step_times else self.waits.gap_ms

    @cached_property
    def lateness_ms(self) -> Floats:
        return np.asarray(mean(self.waits.lateness_ms))

    @cached_property
    def is_overlapped(self) -> bool:
        """Whether operators run beside computation, so that gaps between them are not work."""
        return bool((mean(self.timings.overlapped_ms) > self.min_excess_ms / 2).any())

    @cached_property
    def is_replayable(self) -> bool:
        """Whether the operators of most of the job show who waits for whom."""
        is_most = 2 * len(self.timings.places) > self.timings.profiling.least_world_size
        # A replay takes every operator to block. Only a pipeline's bubbles are worth that error.
        is_apt = not self.is_overlapped or len(self.roles.members) > 1
        return bool(self.waits.traces and self.waits.is_chained and is_most and is_apt)


def gather(connection: Connection, result_id: int, thresholds: Thresholds) -> Evidence:
    timings = load_timings(connection, result_id)
    series = load_series(connection, timings)
    roles = find_roles(connection, timings, series)
    waits = measure_waits(connection, timings, series)
    return Evidence(thresholds, timings, series, roles, waits)

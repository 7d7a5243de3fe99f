"""What faults cost: by replay where the run allows it, else between two bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.replay import Repair, costs_ms
from afterrun.diagnosis.robust import median, standard_error
from afterrun.diagnosis.summary import number

_MOST_REPLAYED = 12
_LEAST_ERROR = 0.03  # of a cost
_BUBBLE_SHARE = 0.5  # of a delay, that a pipeline's bubbles may take up


@dataclass(frozen=True)
class Fault:
    """`own_ms` is what it adds to a step where it is, and so the most that the job can lose."""

    own_ms: float
    sure_ms: float  # the part of that which no slack elsewhere can take up
    error_ms: float
    repair: Callable[[], Repair | None]


class Cost(NamedTuple):
    low_ms: float
    high_ms: float
    best_ms: float  # the replay's own figure; failing that, what the fault adds where it is
    is_replayed: bool

    @property
    def range_ms(self) -> tuple[float, float]:
        return round(self.low_ms, 3), round(self.high_ms, 3)

    def sentence(self, step_ms: float) -> str:
        percent = 50 * (self.low_ms + self.high_ms) / step_ms
        return (
            f"It costs {'' if self.is_replayed else 'an estimated '}"
            f"{number(self.low_ms)} to {number(self.high_ms)} ms "
            f"of a {number(step_ms)} ms step, about {percent:.0f}%."
        )


def _margin_ms(cost_ms: float, error_ms: float) -> float:
    return min(max(2 * error_ms, _LEAST_ERROR * cost_ms), cost_ms)


def _bounds(fault: Fault, *, is_pipeline: bool) -> Cost:
    own_ms = max(fault.own_ms, 0)
    margin_ms = _margin_ms(own_ms, fault.error_ms)
    sure_ms = min(fault.sure_ms, own_ms) if fault.sure_ms > 0 else 0
    sure_ms *= 1 - _BUBBLE_SHARE * is_pipeline
    return Cost(max(sure_ms - margin_ms, 0), own_ms + margin_ms, own_ms, is_replayed=False)


def price(evidence: Evidence, faults: Sequence[Fault]) -> list[Cost]:
    costs = [_bounds(fault, is_pipeline=len(evidence.roles.members) > 1) for fault in faults]
    if not evidence.is_replayable or not 0 < len(faults) <= _MOST_REPLAYED:
        return costs
    repairs = [repair for fault in faults if (repair := fault.repair())]
    # A fault left in would hide the others.
    replayed = costs_ms(evidence.waits.traces, repairs) if len(repairs) == len(faults) else None
    if replayed is None:
        return costs
    for index, (fault, steps_ms) in enumerate(zip(faults, replayed, strict=True)):
        cost_ms, error_ms = max(float(median(steps_ms)), 0), standard_error(steps_ms)
        margin_ms = _margin_ms(cost_ms, max(error_ms, fault.error_ms))
        is_hidden = cost_ms < evidence.min_cost_ms  # by slack, which another night may not have
        if is_hidden and not evidence.timings.is_whole_job:
            continue  # or the delay travels through ranks that were not captured
        if cost_ms < fault.sure_ms / 4:
            continue  # the step times contradict it, so the operators' order must be wrong
        high_ms = max(fault.own_ms, cost_ms) if is_hidden else cost_ms + margin_ms
        costs[index] = Cost(cost_ms - margin_ms, high_ms, cost_ms, is_replayed=True)
    return costs

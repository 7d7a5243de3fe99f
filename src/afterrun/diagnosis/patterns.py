"""Losses for which no rank is to blame: unequal stages, uneven load and stalls."""

from collections.abc import Iterator, Sequence

import numpy as np

from afterrun.core.findings import Finding, counted, named, spans
from afterrun.core.results import Check
from afterrun.diagnosis import codes
from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.robust import FEWEST_STEPS, Floats, median, sigma
from afterrun.diagnosis.summary import number

_UNEVEN_SHARE = 0.08  # of a step
_STALL_SHARE, _STALL_MS, _STALL_SIGMAS = 0.25, 100.0, 8


def stage_work_ms(evidence: Evidence, values_ms: Floats) -> dict[int, Floats]:
    """By step, for each stage that has it: the work of its median rank."""
    stages = evidence.roles.members.items()
    work = {stage: median(values_ms[:, members], 1, is_low=True) for stage, members in stages}
    unplaced = evidence.roles.unplaced
    return {stage: ms for stage, ms in work.items() if median(ms) > 0 and stage not in unplaced}


def _load_ms(evidence: Evidence) -> Floats:
    """Kernel time where it is recorded: idle time may be a wait that no operator shows."""
    computing_ms = evidence.timings.computing_ms
    return computing_ms if np.nansum(computing_ms) > 0 else evidence.work_ms


def stage_imbalance(evidence: Evidence) -> Iterator[Finding]:
    stages = stage_work_ms(evidence, _load_ms(evidence))
    work = {stage: float(median(steps_ms)) for stage, steps_ms in stages.items()}
    if len(work) < 2:
        return
    stage, mean_ms = max(work, key=work.__getitem__), sum(work.values()) / len(work)
    over_ms = work[stage] - mean_ms
    if work[stage] > evidence.thresholds.max_stage_imbalance * mean_ms and (
        over_ms >= evidence.min_cost_ms
    ):
        ranks = [evidence.timings.places[column].rank for column in evidence.roles.members[stage]]
        yield codes.STAGE_IMBALANCE(
            f"Stage {stage} ({named('rank', ranks)}) works {number(work[stage])} ms a step,"
            " and the "
            f"mean stage {number(mean_ms)} ms. Even stages would save up to {number(over_ms)} ms "
            f"of a {number(evidence.step_ms)} ms step.",
            stage=stage,
        )


def uneven_load(evidence: Evidence, slow_columns: Sequence[int]) -> Iterator[Finding]:
    load_ms = _load_ms(evidence).copy()
    load_ms[:, slow_columns] = np.nan
    excess_ms = evidence.roles.excess(load_ms)
    excess_ms = np.nan_to_num(excess_ms[~np.isnan(excess_ms).all(axis=1)])
    if len(excess_ms) < FEWEST_STEPS:
        return
    excess_ms -= excess_ms.mean(axis=0)  # what stays with a rank does not move
    over_ms, busiest = float(median(excess_ms.max(axis=1))), set(excess_ms.argmax(axis=1).tolist())
    if over_ms >= _UNEVEN_SHARE * evidence.step_ms and len(busiest) > 1:
        yield codes.UNEVEN_LOAD(
            f"In the median step the busiest rank works {number(over_ms)} ms longer than its "
            f"peers, {over_ms / evidence.step_ms:.0%} of the step. Over {len(excess_ms):,} steps, "
            f"{len(busiest):,} different ranks were the busiest."
        )


def stalls(evidence: Evidence) -> Iterator[Finding]:
    timings = evidence.timings
    usual_ms = median(timings.each_step_ms, is_low=True)
    over_ms = timings.each_step_ms - usual_ms
    noise_ms = sigma(over_ms) if len(over_ms) >= FEWEST_STEPS else 0
    rows = np.flatnonzero(
        over_ms >= max(_STALL_SHARE * usual_ms, _STALL_MS, _STALL_SIGMAS * noise_ms)
    )
    if not len(rows):
        return
    worst = rows[over_ms[rows].argmax()]
    steps = [timings.steps[row] or 0 for row in rows]
    message = (
        f"Step {timings.steps[worst]} took {number(timings.each_step_ms[worst])} ms, against a "
        f"usual {number(usual_ms)} ms."
    )
    grown_ms = evidence.work_ms[worst] - median(evidence.work_ms, is_low=True)
    origins = np.flatnonzero(grown_ms >= over_ms[worst] / 2)
    if len(origins) == 1:
        message += f" The time went on rank {timings.places[origins[0]]}, outside communication."
    elif len(origins):
        message += f" The time went on {len(origins):,} ranks, outside communication."
    if len(rows) > 1:
        message += f" {len(rows):,} of {len(over_ms):,} steps stalled: {spans(steps)}."
    lost_ms = round(float(over_ms[rows].sum()) / len(over_ms), 3)
    yield codes.STALL(message, cost_ms=(lost_ms, lost_ms), steps=steps)


def pattern_checks(evidence: Evidence) -> Iterator[Check]:
    told = {place.stage for place in evidence.timings.all_places.values()} - {None}
    if (total := max(len(told), len(evidence.roles.members) - len(evidence.roles.unplaced))) > 1:
        count = len(stage_work_ms(evidence, _load_ms(evidence)))
        yield Check("stage balance", count > 1, f"{count:,} of {total:,} stages have times")
    count = int((~np.isnan(evidence.timings.each_step_ms)).sum())
    is_enough = count >= FEWEST_STEPS
    advice = "" if is_enough else f"; capture {FEWEST_STEPS} or more"
    yield Check("stalls and uneven load", is_enough, counted(count, "timed step") + advice)

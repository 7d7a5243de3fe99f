"""Ranks that work longer than their peers, by more than the job's noise explains.

A victim is late for its next meeting too, but only because it waited: its work is as its peers'.
So the blame stays with the origin, through any number of groups.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.gaps import gap_excess
from afterrun.diagnosis.robust import Flags, Floats, mean, median, sigma, sigmas_needed

Measure = Literal["work", "computing", "gaps", "lateness"]

# Shares of a step.
_BLIND_EXCESS = {"computing": 0.05, "work": 0.1, "gaps": 0.1, "lateness": 0.1}  # noise unknown
_LONE_EXCESS = 0.029  # seen once: in one gap of one step

_STEADY_SHARE = 0.7  # of the steps, in which the excess must show
_LONE_MARGIN = 3  # over any other rank's excess
_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Suspect:
    column: int
    measure: Measure
    values_ms: Floats  # the measure, by step and rank
    peers: list[int]  # those that are not suspects
    excess_ms: Floats  # by step
    error_ms: float


def measures(evidence: Evidence) -> Iterator[tuple[Measure, Floats]]:
    """The ways in which this run shows a rank's own work, the most telling first."""
    timings, waits = evidence.timings, evidence.waits
    choices: dict[Measure, Floats] = {"work": timings.work_ms, "computing": timings.computing_ms}
    if not waits.is_chained:
        choices["lateness"] = waits.lateness_ms - waits.wait_ms
    elif not evidence.is_overlapped:
        choices["gaps"] = waits.gap_ms
    for measure, values_ms in choices.items():
        is_seen = ~np.isnan(values_ms).all(axis=0)
        if any(is_seen[members].sum() > 1 for members in evidence.roles.members.values()):
            yield measure, values_ms


def find_suspects(evidence: Evidence, measure: Measure, values_ms: Floats) -> list[Suspect]:
    """Suspect all that stand out, then clear them until those left stand out from the cleared."""
    rows = ~np.isnan(values_ms).all(axis=1)
    floor_ms = evidence.step_ms * evidence.thresholds.min_excess_percent / 100
    typical_ms = median(evidence.roles.excess(values_ms[rows]))
    is_suspect = np.zeros(len(typical_ms), bool)
    for members in evidence.roles.members.values():
        usual_ms = median(typical_ms[members], is_low=True)
        is_suspect[members] = typical_ms[members] - usual_ms >= floor_ms
    for _ in range(_MOST_ROUNDS):
        if not is_suspect.any():
            break
        excess_ms = _over_the_cleared(evidence, values_ms, is_suspect)
        level_ms = median(excess_ms[rows], is_low=True)
        bar_ms, error_ms = _bars(evidence, measure, excess_ms[rows], level_ms, is_suspect)
        is_steady = (excess_ms > level_ms / 4).sum(0) >= _STEADY_SHARE * (~np.isnan(excess_ms)).sum(
            0
        )
        stays = is_suspect & is_steady & (level_ms >= np.fmax(bar_ms, floor_ms))
        if (stays == is_suspect).all():
            columns = np.flatnonzero(stays).tolist()
            if measure == "lateness":  # some victims have it too, but none as much as the origin
                columns = [max(columns, key=lambda column: level_ms[column])]
            cleared = _cleared(evidence, is_suspect)
            return [
                Suspect(c, measure, values_ms, cleared[c], excess_ms[:, c], error_ms)
                for c in columns
            ]
        is_suspect = stays
    return []


def _cleared(evidence: Evidence, is_suspect: Flags) -> list[list[int]]:
    """For each column, the ranks of its stage that are not suspects."""
    by_stage = {stage: it[~is_suspect[it]].tolist() for stage, it in evidence.roles.members.items()}
    return [by_stage[stage] for stage in evidence.roles.stage_of.tolist()]


def _over_the_cleared(evidence: Evidence, values_ms: Floats, is_suspect: Flags) -> Floats:
    """A stage's only cleared rank is its own yardstick, and gets NaN."""
    excess_ms = np.empty_like(values_ms)
    for members in evidence.roles.members.values():
        cleared = members[~is_suspect[members]]
        excess_ms[:, members] = values_ms[:, members] - median(values_ms[:, cleared], 1)[:, None]
        if len(cleared) == 1:
            excess_ms[:, cleared] = np.nan
    return excess_ms


def _bars(
    evidence: Evidence, measure: Measure, excess_ms: Floats, level_ms: Floats, is_suspect: Flags
) -> tuple[Floats, float]:
    """The excess that each rank must show to stay a suspect, and the standard error of one."""
    step_count, count = excess_ms.shape
    squares = freedom = 0.0
    for members in evidence.roles.members.values():
        levels_ms = level_ms[members[~is_suspect[members] & ~np.isnan(level_ms[members])]]
        if len(levels_ms) > 1:
            squares += float(((levels_ms - levels_ms.mean()) ** 2).sum())
            freedom += len(levels_ms) - 1
    between_ms = math.sqrt(squares / freedom * (1 + 1 / (freedom + 1))) if freedom else 0.0
    # Ranks that are slow together may be one replica with a heavy batch: one draw, not several.
    together = int(is_suspect.sum())

    if step_count > 1:
        swings_ms = np.diff(excess_ms, axis=0).ravel()
        error_ms = 1.25 * sigma(swings_ms[swings_ms != 0]) / math.sqrt(2 * step_count)
        draws = (step_count - 1) * (count - len(evidence.roles.members)) / together
        bar_ms = max(sigmas_needed(count, draws) * error_ms, sigmas_needed(count) * between_ms)
        return np.full(count, bar_ms), error_ms

    bars_ms = np.full(count, sigmas_needed(count, freedom / together) * between_ms)
    blind_ms = 0 if freedom > 1 else _BLIND_EXCESS[measure] * evidence.step_ms
    runner_up_ms = np.fmax.reduce(level_ms[~is_suspect], initial=0)
    lone_ms = max(_LONE_EXCESS * evidence.step_ms, _LONE_MARGIN * runner_up_ms)
    traces, cleared = evidence.waits.traces, _cleared(evidence, is_suspect)
    for column in np.flatnonzero(is_suspect).tolist():
        is_usable = traces and evidence.waits.is_chained
        gaps = gap_excess(traces[0], column, cleared[column]) if is_usable else None
        if gaps is None or math.isnan(gaps.noise_ms):
            bars_ms[column] = max(bars_ms[column], blind_ms, lone_ms)
        elif gaps.repeated_ms < level_ms[column] / 2:
            noise_ms = sigmas_needed(count, 0) * gaps.noise_ms
            bars_ms[column] = max(bars_ms[column], lone_ms, min(noise_ms, blind_ms))
        elif between_ms <= 2 * gaps.noise_ms:
            # Ranks differ no more than their gaps' noise explains, and that is well measured.
            bars_ms[column] = sigmas_needed(count) * max(gaps.noise_ms, between_ms)
    return bars_ms, between_ms


def mean_excess_ms(suspect: Suspect, values_ms: Floats) -> float:
    """The suspect's excess over its cleared peers by any measure; NaN if that is not recorded."""
    return float(mean(values_ms[:, suspect.column] - median(values_ms[:, _few(suspect)], 1)))


def _few(suspect: Suspect) -> list[int]:
    """Enough peers for a median, so that many suspects do not cost many times the job's size."""
    return suspect.peers[:: max(1, len(suspect.peers) // 64)]

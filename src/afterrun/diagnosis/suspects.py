"""Ranks that work longer than their peers, by more than the job's noise explains.

A victim is late for its next meeting too, but only because it waited: its work is as its peers'.
So the blame stays with the origin, through any number of groups.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.noise import Trial
from afterrun.diagnosis.robust import Flags, Floats, is_recorded, median

Measure = Literal["work", "computing", "gaps", "lateness"]

_STEADY_SHARE = 0.7  # of the steps, in which the excess must show
_FEWEST_OF_A_HOST = 4
_MOST_ROUNDS = 20
_MOST_PEERS = 64  # enough for a median; many suspects must not cost many times the job's size


@dataclass(frozen=True)
class Suspect:
    column: int
    measure: Measure
    values_ms: Floats  # the measure, by step and rank
    peers: Sequence[int]  # those that are not suspects
    excess_ms: Floats  # by step
    error_ms: float

    @property
    def level_ms(self) -> float:
        """Its excess in the median step."""
        return float(median(self.excess_ms))

    def level_by_ms(self, values_ms: Floats) -> float:
        """The same by any measure; NaN if that is not recorded."""
        some = list(self.peers[:: max(1, len(self.peers) // _MOST_PEERS)])
        return float(median(values_ms[:, self.column] - median(values_ms[:, some], 1)))


def measures(evidence: Evidence) -> Iterator[tuple[Measure, Floats]]:
    """The ways in which this run shows a rank's own work, the most telling first."""
    timings, waits = evidence.timings, evidence.waits
    choices: dict[Measure, Floats] = {"work": timings.work_ms, "computing": timings.computing_ms}
    if waits.is_chained and not evidence.is_overlapped:
        choices["gaps"] = waits.gap_ms
    # Where all ranks' steps are equally long, their work already shows any lateness.
    if not timings.is_in_step or np.isnan(timings.work_ms).all():
        choices["lateness"] = waits.lateness_ms - waits.wait_ms
    for measure, values_ms in choices.items():
        is_seen = is_recorded(values_ms)
        if any(is_seen[members].sum() > 1 for members in evidence.roles.members.values()):
            yield measure, values_ms


def find_suspects(evidence: Evidence, measure: Measure, values_ms: Floats) -> list[Suspect]:
    """Suspect all that stand out, then clear them until those left stand out from the cleared."""
    is_suspect = _standing_out(evidence, values_ms)
    for _ in range(_MOST_ROUNDS):
        if not is_suspect.any():
            break
        trial = Trial(evidence, values_ms, is_suspect, measure == "computing")
        is_suspect = _upheld(trial)
        if (is_suspect == trial.is_suspect).all():
            columns = np.flatnonzero(trial.is_suspect).tolist()
            if measure == "lateness":  # some victims have it too, but none as much as the origin
                columns = [max(columns, key=trial.level_ms.__getitem__)]
            error_ms = trial.error.sigma_ms
            return [
                Suspect(c, measure, values_ms, trial.peers(c), trial.excess_ms[:, c], error_ms)
                for c in columns
            ]
    return []


def _standing_out(evidence: Evidence, values_ms: Floats) -> Flags:
    """At most the slower half of each stage."""
    over_ms = np.asarray(median(evidence.roles.excess(values_ms)))
    is_slower_half = np.zeros(len(over_ms), bool)
    for members in evidence.roles.members.values():
        is_slower_half[members] = over_ms[members] > median(over_ms[members], is_low=True)
        over_ms[members] -= median(over_ms[members[~is_slower_half[members]]])
    for own in _whole_hosts(evidence, is_slower_half, over_ms):
        over_ms[own] = np.fmax(over_ms[own], median(over_ms[own]))
    return np.asarray(is_slower_half & (over_ms >= evidence.min_excess_ms))


def _upheld(trial: Trial) -> Flags:
    level_ms, excess_ms, floor_ms = trial.level_ms, trial.excess_ms, trial.evidence.min_excess_ms
    is_steady = (excess_ms > level_ms / 3).sum(0) >= _STEADY_SHARE * (~np.isnan(excess_ms)).sum(0)
    stays = trial.is_suspect & is_steady & (level_ms >= max(floor_ms, trial.least_bar_ms()))
    for column in np.flatnonzero(stays).tolist():
        stays[column] = level_ms[column] >= trial.bar_ms(column)
    # A host's ranks vouch for each other: the median of several is surer than one.
    for own in _whole_hosts(trial.evidence, trial.is_suspect, level_ms):
        middle = own[np.argsort(level_ms[own])[len(own) // 2]]
        if 2 * is_steady[own].sum() > len(own):
            stays[own] |= level_ms[middle] >= max(floor_ms, trial.bar_ms(middle) / math.sqrt(2))
    return np.asarray(stays)


def _whole_hosts(evidence: Evidence, is_among: Flags, over_ms: Floats) -> Iterator[list[int]]:
    """The columns of each host whose ranks are all among these, and all about as far over."""
    for own in evidence.timings.columns_by_host.values():
        is_whole = len(own) >= _FEWEST_OF_A_HOST and is_among[own].all()
        if is_whole and over_ms[own].min() >= median(over_ms[own]) / 3:
            yield own

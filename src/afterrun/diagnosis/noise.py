"""How much excess a job's noise explains, from three sources: ranks, steps and gaps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.gaps import GapExcess, gap_excess
from afterrun.diagnosis.robust import (
    FEWEST_STEPS,
    MEDIAN_ERROR,
    Flags,
    Floats,
    is_recorded,
    median,
    sigma,
    sigmas_needed,
)

# Shares of a step.
_CLEAR_EXCESS = 0.029
PLAIN_EXCESS = 0.05
# With nothing to tell noise. Kernels vary less than hosts.
_BLIND_COMPUTING, _BLIND_IDLE = 0.05, 0.1

_SMALL_EXCESS_CAUTION, _ESTIMATE_CAUTION = 1.5, 1.2
_HICCUP_SIGMAS = 2.5
_LONE_MARGIN = 3  # over other ranks' excess


class Noise(NamedTuple):
    sigma_ms: float
    freedom: float


def _raised(bar_ms: float, times: float, ceiling_ms: float) -> float:
    """A bar that is above the ceiling already stays as it is."""
    return max(bar_ms, min(times * bar_ms, ceiling_ms))


@dataclass(frozen=True)
class Trial:
    """Some suspects against the cleared ranks of their stages, by one measure."""

    evidence: Evidence
    values_ms: Floats  # by step and rank
    is_suspect: Flags
    is_computing: bool

    @cached_property
    def cleared(self) -> dict[int, list[int]]:
        stages = self.evidence.roles.members.items()
        return {stage: columns[~self.is_suspect[columns]].tolist() for stage, columns in stages}

    def peers(self, column: int) -> Sequence[int]:
        return self.cleared[int(self.evidence.roles.stage_of[column])]

    @cached_property
    def excess_ms(self) -> Floats:
        """By step and rank. A stage's only cleared rank is its own yardstick, and gets NaN."""
        excess_ms = self.values_ms.copy()
        for stage, cleared in self.cleared.items():
            usual_ms = median(self.values_ms[:, cleared], 1)
            excess_ms[:, self.evidence.roles.members[stage]] -= usual_ms[:, None]
            if len(cleared) == 1:
                excess_ms[:, cleared] = np.nan
        return excess_ms

    @cached_property
    def level_ms(self) -> Floats:
        return np.asarray(median(self.excess_ms))

    @cached_property
    def step_count(self) -> int:
        return int(is_recorded(self.values_ms, 1).sum())

    @cached_property
    def between_ranks(self) -> Noise:
        """How cleared ranks differ from the others of their stage."""
        if self.step_count == 1 and (column := self._hiccup()) is not None:
            others_ms = self.level_ms.copy()
            others_ms[column] = np.nan
            rest = self._spread(others_ms)
            if rest.freedom > 1 and self.level_ms[column] > _HICCUP_SIGMAS * rest.sigma_ms:
                return rest
        return self._spread(self.level_ms)

    def _hiccup(self) -> int | None:
        """The highest cleared rank, if its excess is in one spot, and so says little of noise."""
        column = int(np.where(self.is_suspect, 0, np.nan_to_num(self.level_ms)).argmax())
        gaps, level_ms = self._gaps(column), self.level_ms[column]
        is_one_spot = gaps and gaps.repeated_ms < level_ms / 2 < gaps.excess_ms.max()
        return column if is_one_spot and not self.is_suspect[column] else None

    def _gaps(self, column: int) -> GapExcess | None:
        waits = self.evidence.waits
        has_gaps = bool(waits.traces) and waits.is_chained
        gaps = gap_excess(waits.traces[0], column, self.peers(column)) if has_gaps else None
        return None if gaps is None or math.isnan(gaps.noise_ms) else gaps

    def _spread(self, level_ms: Floats) -> Noise:
        squares = freedom = 0.0
        for cleared in self.cleared.values():
            levels_ms = level_ms[cleared][~np.isnan(level_ms[cleared])]
            if len(levels_ms) > 1:
                squares += float(((levels_ms - levels_ms.mean()) ** 2).sum())
                freedom += len(levels_ms) - 1
        return Noise(math.sqrt(squares / max(freedom, 1) * (1 + 1 / (freedom + 1))), freedom)

    @cached_property
    def error(self) -> Noise:
        """How far a rank's level is off by chance. With several steps, their swings tell."""
        if (steps := self.step_count) == 1:
            return self.between_ranks
        swings_ms = np.diff(self.excess_ms[is_recorded(self.values_ms, 1)], axis=0)
        swing_ms = sigma(swings_ms[swings_ms != 0])  # a median rank is its own yardstick
        error_ms = swing_ms / math.sqrt(2 * steps) * (MEDIAN_ERROR if steps > 2 else 1)
        return Noise(error_ms, (steps - 1) * (len(self.is_suspect) - len(self.cleared)))

    @cached_property
    def _highest_levels_ms(self) -> tuple[float, float, float]:
        """Of the cleared ranks, and the second and the first of all."""
        second_ms, first_ms = np.sort(np.nan_to_num(self.level_ms))[-2:]
        return np.fmax.reduce(self.level_ms[~self.is_suspect], initial=0), second_ms, first_ms

    def least_bar_ms(self) -> float:
        noise_ms = max(self.error.sigma_ms, self.between_ranks.sigma_ms)
        return sigmas_needed(len(self.is_suspect)) * noise_ms

    def bar_ms(self, column: int) -> float:
        """The level that a suspect must show. Noise is itself estimated, so small ones get room."""
        plain_ms = PLAIN_EXCESS * self.evidence.step_ms
        return _raised(self._explained_ms(column), _ESTIMATE_CAUTION, plain_ms)

    def _explained_ms(self, column: int) -> float:
        if (gaps := self._gaps(column)) is None:
            return self._bar_ms(column, None)
        if not self.is_computing and self._is_wandering(column):
            return max(self._bar_ms(column, gaps), _BLIND_IDLE * self.evidence.step_ms)
        # Gaps hold idle time too, whose noise says nothing against a difference in computing.
        choices = (gaps, None) if self.is_computing else (gaps,)
        return min(self._bar_ms(column, choice) for choice in choices)

    def _is_wandering(self, column: int) -> bool:
        """Whether a few steps' excess is in other gaps each time, as unrelated hiccups are."""
        if not 1 < self.step_count <= FEWEST_STEPS or self.evidence.is_overlapped:
            return False
        found = [gap_excess(it, column, self.peers(column)) for it in self.evidence.waits.traces]
        steps_ms = [gaps.excess_ms for gaps in found if gaps]
        if len(steps_ms) < self.step_count or len(set(map(len, steps_ms))) > 1:
            return False
        shown_ms = median(np.sum(steps_ms, axis=1), is_low=True)
        is_shown = shown_ms >= median(self.excess_ms[:, column], is_low=True) / 2
        return bool(is_shown and median(steps_ms, is_low=True).sum() < shown_ms / 2)

    def _bar_ms(self, column: int, gaps: GapExcess | None) -> float:
        count = len(self.is_suspect)
        bar_ms = sigmas_needed(count, self.error.freedom) * self.error.sigma_ms
        gap_noise_ms = gaps.noise_ms / math.sqrt(self.step_count) if gaps else math.nan
        if self.error.sigma_ms <= 2 * gap_noise_ms:  # then the gaps explain it, and they are many
            by_gaps_ms = sigmas_needed(count) * gap_noise_ms
            bar_ms = min(bar_ms, by_gaps_ms) if self.error.freedom > 1 else by_gaps_ms
        bar_ms = max(bar_ms, self.least_bar_ms())
        # A small excess is more often noise than a fault, so it needs more proof.
        clear_ms = _CLEAR_EXCESS * self.evidence.step_ms
        bar_ms = _raised(bar_ms, _SMALL_EXCESS_CAUTION, clear_ms)
        if self.step_count >= FEWEST_STEPS or (
            gaps and gaps.repeated_ms >= self.level_ms[column] / 2
        ):
            return bar_ms
        return max(
            bar_ms, clear_ms, self._seen_once_ms(column, gaps) if self.step_count == 1 else 0
        )

    def _seen_once_ms(self, column: int, gaps: GapExcess | None) -> float:
        """The bar for an excess that is seen only once, and may be a hiccup."""
        blind_ms = (_BLIND_COMPUTING if self.is_computing else _BLIND_IDLE) * self.evidence.step_ms
        cleared_ms, second_ms, first_ms = self._highest_levels_ms
        if gaps is None:
            return max(_LONE_MARGIN * cleared_ms, blind_ms * (self.error.freedom < 2))
        # Hiccups come in company, and strike anywhere. A slow data loader strikes as a step begins.
        rival_ms = second_ms if self.level_ms[column] == first_ms else first_ms
        rival_ms *= rival_ms > _HICCUP_SIGMAS * max(gaps.noise_ms, self.error.sigma_ms)
        if not gaps.excess_ms[0] < self.level_ms[column] / 2 <= gaps.excess_ms[1:].sum():
            noise_ms = sigmas_needed(len(self.is_suspect), 0) * gaps.noise_ms
            return max(_LONE_MARGIN * rival_ms, min(blind_ms, noise_ms) * (self.error.freedom < 2))
        return max(_LONE_MARGIN**2 * rival_ms, blind_ms)  # the largest hiccup often dwarfs the next

"""One rank's gaps between operators against its peers': is its excess spread out or in one spot?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afterrun.diagnosis.robust import Floats, median, sigma
from afterrun.diagnosis.waits import Trace

_MOST_PEERS = 9
_FEWEST_GAPS = 6  # for a fit, and for an estimate of noise
_OUTLIER_SIGMAS = 4


class GapExcess(NamedTuple):
    excess_ms: Floats  # for each gap, without its ordinary noise
    repeated_ms: float  # the part of their sum that recurs from gap to gap
    noise_ms: float  # standard deviation of their sum; NaN if there are too few
    longer_count: int


def gap_excess(trace: Trace, column: int, peers: Sequence[int]) -> GapExcess | None:
    """`None` if no peer ran as many operators."""
    own_ms = trace.gap_ms[trace.of(column)].astype(float)
    some = peers[:: max(1, len(peers) // _MOST_PEERS)]
    theirs = [gaps for peer in some if len(gaps := trace.gap_ms[trace.of(peer)]) == len(own_ms)]
    if not theirs or not len(own_ms):
        return None
    usual_ms = median(theirs)
    more_ms = own_ms - usual_ms
    longer_count = int((more_ms > 0).sum())
    if len(own_ms) < _FEWEST_GAPS or not usual_ms.any():
        return GapExcess(more_ms, 0.0, np.nan, longer_count)
    # A slow device loses time in proportion to the work, a slow host the same at each operator.
    fits = [median(more_ms[usual_ms > 0] / usual_ms[usual_ms > 0]) * usual_ms]
    fits.append(np.full_like(usual_ms, median(more_ms)))
    scale_ms = usual_ms + usual_ms.mean() / 10
    spreads = [sigma((more_ms - fit) / scale_ms) for fit in fits]
    fit_ms = min(fits, key=lambda fit: abs(more_ms - fit).sum())
    rest_ms = more_ms - fit_ms
    is_outlier = rest_ms > _OUTLIER_SIGMAS * min(spreads) * scale_ms
    # A fault only lengthens gaps, so the short ones show the noise.
    noise_ms = float(np.sqrt(2 * (np.minimum(rest_ms, 0) ** 2).sum()))
    return GapExcess(fit_ms + rest_ms * is_outlier, float(fit_ms.sum()), noise_ms, longer_count)

"""How long a device computed, communicated, did both, or did neither."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Spans = NDArray[np.float64]  # a row per span: start and end, in microseconds


class Busy(NamedTuple):
    computing_us: float
    communication_us: float
    exposed_us: float  # communication outside computing
    free_us: float  # gaps between the first start and the last end


def covered_us(spans: Spans) -> float:
    """The length of the spans' union."""
    if not len(spans):
        return 0.0
    starts, ends = spans[np.argsort(spans[:, 0])].T
    reached = np.maximum.accumulate(np.concatenate([starts[:1], ends[:-1]]))
    return float(np.maximum(ends - np.maximum(starts, reached), 0).sum())


def busy(computing: Spans, communication: Spans) -> Busy:
    both = np.concatenate([computing, communication])
    extent_us = float(both[:, 1].max() - both[:, 0].min()) if len(both) else 0.0
    computing_us, any_us = covered_us(computing), covered_us(both)
    return Busy(computing_us, covered_us(communication), any_us - computing_us, extent_us - any_us)

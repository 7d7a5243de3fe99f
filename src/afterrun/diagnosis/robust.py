"""Statistics that one odd value does not move. NaN stands for not recorded, and is left out."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

FEWEST_STEPS = 3  # from which a median step outvotes an odd one
MEDIAN_ERROR = 1.25  # times that of a mean

_MAD_TO_SIGMA = 1.4826
_FALSE_ALARMS_PER_JOB = 0.002
_MOST_SIGMAS = 10.0


def median(values: Any, axis: int = 0, *, is_low: bool = False) -> Any:
    """`is_low` takes the lower of two middle values, which holds even if half of all are slow."""
    ordered = np.sort(np.moveaxis(np.asarray(values, float), axis, 0), axis=0)
    if not len(ordered):
        return np.full(ordered.shape[1:], np.nan)[()]
    count = (ordered == ordered).sum(axis=0, keepdims=True)
    low = np.take_along_axis(ordered, (count - 1) // 2, 0)[0]
    return low if is_low else (low + np.take_along_axis(ordered, count // 2, 0)[0]) / 2


def mean(values: Floats, axis: int = 0) -> Any:
    return np.nansum(values, axis) / (values == values).sum(axis)


def is_recorded(values: Floats, axis: int = 0) -> Flags:
    return np.asarray((values == values).any(axis))


def sigma(deviations: Any) -> float:
    """The standard deviation that deviations of this median size suggest; 0 if there are none."""
    return _MAD_TO_SIGMA * (known(median(np.abs(deviations))) or 0.0)


def standard_error(values: Floats) -> float:
    """Of the median of `values`."""
    return MEDIAN_ERROR * sigma(values - median(values)) / math.sqrt(max(1, len(values)))


def sigmas_needed(compared: int, freedom: float = math.inf) -> float:
    """How far out the worst of `compared` healthy values may lie, in standard deviations.

    It is further if the deviation was itself estimated with few degrees of `freedom`.
    """
    normal = math.sqrt(2 * math.log(compared / _FALSE_ALARMS_PER_JOB)) - 0.5
    return min(_MOST_SIGMAS, normal * (1 + (normal**2 + 1) / (3 * max(freedom, 1))))


def known(value: Any) -> float | None:
    """A number for the store or for a message."""
    return float(value) if math.isfinite(value) else None

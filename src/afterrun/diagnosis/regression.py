"""Whether a run's figures leave the range of its job's earlier nights."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from sqlalchemy import Connection

from afterrun.core.findings import Finding, counted, some
from afterrun.diagnosis import codes
from afterrun.diagnosis.changes import changes, circumstances
from afterrun.diagnosis.nights import Night
from afterrun.diagnosis.summary import STEP, Culprit, Figure, figures, number, rows_of
from afterrun.diagnosis.thresholds import Thresholds
from afterrun.store.tables.diagnosis import culprit

MOST_NIGHTS = 14

_NIGHT_DEVIATIONS = 5  # median absolute ones
_STANDARD_ERRORS = 4


class Departure(NamedTuple):
    now: Figure
    earlier: Sequence[float]

    @property
    def percent(self) -> float:
        return 100 * abs(self.now.value / median(self.earlier) - 1)

    def __str__(self) -> str:
        name, unit, value, _ = self.now
        span = " to ".join(dict.fromkeys(map(number, (min(self.earlier), max(self.earlier)))))
        way = "up" if unit == "ms" else "down"
        return f"{name} {way} {self.percent:.0f}% to {number(value)} {unit}, from {span}"


def departure(now: Figure, earlier: Sequence[Figure], min_percent: float) -> Departure | None:
    """Worse than every earlier night, and further from their median than noise would take it."""
    sign = 1 if now.unit == "ms" else -1
    values = [figure.value for figure in earlier]
    usual = median(values)
    margin = max(
        # One night shows nothing of how nights differ.
        usual * min_percent / 100 * (2 if len(values) == 1 else 1),
        _NIGHT_DEVIATIONS * median(abs(value - usual) for value in values),
        _STANDARD_ERRORS * max(now.error, median(figure.error for figure in earlier)),
    )
    is_outside = all(sign * now.value > sign * value for value in values)
    return Departure(now, values) if is_outside and sign * (now.value - usual) > margin else None


def regression(
    connection: Connection, run_id: int, nights: Sequence[Night], thresholds: Thresholds
) -> tuple[Finding | None, int]:
    """One finding for all that got worse, and how many figures could be compared."""
    earlier = defaultdict(list)
    for night in nights:
        for figure in figures(connection, night.run_id):
            earlier[figure.figure].append(figure)
    compared = [now for now in figures(connection, run_id) if now.figure in earlier]
    percent = thresholds.min_regression_percent
    worse = [it for now in compared if (it := departure(now, earlier[now.figure], percent))]
    if not worse:
        return None, len(compared)

    last = nights[-1]
    changed = changes(circumstances(connection, last.run_id), circumstances(connection, run_id))
    tonight = {str(Culprit(*row)) for row in rows_of(connection, culprit, run_id)}
    message = f"Slower than on {counted(len(nights), 'earlier night')}: {_listed(worse)}."
    if newly_slow := sorted(tonight - set(map(str, last.culprits))):
        message += f" Newly slow: {some(newly_slow)}."
    if changed:
        message += f" Changed since run {last.run_id}: {_listed(changed)}."
    else:
        message += f" No recorded setting, host or version changed since run {last.run_id}."
    cost_ms = None
    for now, values in worse:
        if now.figure == STEP:
            cost_ms = round(now.value - max(values), 3), round(now.value - min(values), 3)
    finding = codes.REGRESSION(
        message,
        advice=f"Start with what changed. `afterrun compare {last.run_id} {run_id}` has all of it.",
        cost_ms=cost_ms,
        figures=[each.now.figure for each in worse],
        changes=[change._asdict() for change in changed],
        earlier_run_id=last.run_id,
    )
    return finding, len(compared)


def _listed(items: Sequence[object], most: int = 8) -> str:
    """Joined by semicolons, since the items hold commas."""
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return "; ".join([*map(str, items[:most]), *more])

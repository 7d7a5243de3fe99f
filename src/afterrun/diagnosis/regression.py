"""Whether a run's figures leave the range of its job's usual nights."""

from collections.abc import Mapping, Sequence
from statistics import median, median_low
from typing import NamedTuple

from sqlalchemy import Connection

from afterrun.core.findings import Finding, counted, some
from afterrun.diagnosis import codes
from afterrun.diagnosis.changes import changes, circumstances
from afterrun.diagnosis.nights import Night
from afterrun.diagnosis.summary import STEP, Figure, NightRow, figures, number, rows_of
from afterrun.store.tables.diagnosis import night

_NIGHT_DEVIATIONS, _BEYOND_WORST = 5, 2  # median absolute deviations
_STANDARD_ERRORS = 4


class Departure(NamedTuple):
    now: Figure
    usual: Mapping[Night, float]  # the earlier nights that were not as bad, oldest first

    def __str__(self) -> str:
        values, value, unit = self.usual.values(), self.now.value, self.now.unit
        span = " to ".join(dict.fromkeys(map(number, (min(values), max(values)))))
        way, share = "up" if unit == "ms" else "down", abs(value / median(values) - 1)
        return f"{self.now.name} {way} {share:.0%} to {number(value)} {unit}, from {span}"


def departure(now: Figure, earlier: Mapping[Night, Figure], min_percent: float) -> Departure | None:
    """Further from the median night than noise would take it. A bad night excuses no later one."""
    sign = 1 if now.unit == "ms" else -1
    values = {it: figure.value for it, figure in earlier.items()}
    badness = [sign * value for value in values.values()]
    # The lower medians hold even if half of the nights are bad.
    middle = median_low(badness)
    deviation = median_low(abs(each - middle) for each in badness)
    margin = max(
        # Two nights show nothing of how nights differ.
        abs(middle) * min_percent / 100 * (2 if len(values) <= 2 else 1),
        # A job that gets worse night after night must not pass for a noisy one.
        min(_NIGHT_DEVIATIONS * deviation, max(badness) - middle + _BEYOND_WORST * deviation),
        _STANDARD_ERRORS * max(now.error, median(figure.error for figure in earlier.values())),
    )
    usual = {it: value for it, value in values.items() if sign * value - middle <= margin}
    return Departure(now, usual) if sign * now.value - middle > margin else None


def regression(
    connection: Connection, own: Night, nights: Sequence[Night]
) -> tuple[Finding | None, list[str]]:
    """One finding for all that got worse, and the figures that could be compared."""
    theirs = {it: figures(connection, it.run_id) for it in nights}
    compared = {
        now: earlier
        for now in figures(connection, own.run_id)
        if (earlier := {it: like for it in nights if (like := now.like(theirs[it]))})
    }
    percent = NightRow(*rows_of(connection, night, own.run_id)[0]).min_regression_percent
    worse = [it for now, earlier in compared.items() if (it := departure(now, earlier, percent))]
    names = [now.name for now in compared]
    if not worse:
        return None, names

    usual = list(worse[0].usual)
    last = usual[-1]
    changed = changes(*(circumstances(connection, *it.run_ids) for it in (last, own)))
    message = f"Slower than on {counted(len(usual), 'earlier night')}: {_listed(worse)}."
    if since := sum(it.night_at > last.night_at for it in compared[worse[0].now]):
        message += f" It has been slow for {since + 1:,} nights."
    if newly_slow := sorted(set(map(str, own.culprits)) - set(map(str, last.culprits))):
        message += f" Newly slow: {some(newly_slow)}."
    if changed:
        message += f" Changed since run {last.run_id}: {_listed(changed)}."
    else:
        message += f" No recorded setting, host or version changed since run {last.run_id}."
    cost_ms = None
    for now, was_ms in worse:
        if now.figure == STEP:
            lost_ms = [round(now.value - ms, 3) for ms in was_ms.values()]
            cost_ms = min(lost_ms), max(lost_ms)
    command = f"afterrun compare {last.run_id} {own.run_id}"
    finding = codes.REGRESSION(
        message,
        advice=f"Start with what changed. `{command}` has all of it.",
        cost_ms=cost_ms,
        figures=[each.now.name for each in worse],
        changes=[change._asdict() for change in changed],
        earlier_run_id=last.run_id,
    )
    return finding, names


def _listed(items: Sequence[object], most: int = 8) -> str:
    """Joined by semicolons, since the items hold commas."""
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return "; ".join([*map(str, items[:most]), *more])

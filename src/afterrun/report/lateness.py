"""Whom the others wait for: lateness by rank and host."""

from collections.abc import Sequence
from statistics import median

from afterrun.core.findings import counted
from afterrun.diagnosis.summary import RankSummary, number
from afterrun.report import plotting as plot
from afterrun.report.parts import Chart, Section, table
from afterrun.report.places import Places, slow_cell

_MOST_ROWS = 12
_MOST_LISTED = 8


def section(ranks: Sequence[RankSummary], places: Places) -> Section | None:
    timed = [(it.lateness_ms, it) for it in ranks if it.lateness_ms is not None]
    if not any(ms for ms, _ in timed):
        return None
    timed.sort(key=lambda pair: -pair[0])
    latest = [rank for _, rank in timed]
    listed = latest[:_MOST_LISTED]
    lead = (
        f"Its groups wait longest for {places.name(latest[0].rank)}: {number(timed[0][0])} ms a"
        f" step, against {number(median(ms for ms, _ in timed))} ms for the median rank."
    )
    ranking = table(
        "The latest ranks, in ms a step",
        {
            "Rank": [slow_cell(str(it.rank), it.is_slow) for it in listed],
            "Host": [places.hosts.get(it.rank) for it in listed],
            "Lateness": [it.lateness_ms for it in listed],
            "Extra work": [it.excess_ms for it in listed],
        },
    )
    return Section("lateness", "Lateness", lead, [_chart(latest, places)], beside=[ranking])


def _chart(latest: Sequence[RankSummary], places: Places) -> Chart:
    """A dot for every rank, on its host's row. The hosts that do not fit share the last row."""
    hosts = places.by_host(it.rank for it in latest)
    names = list(hosts)
    if len(names) > _MOST_ROWS:
        names[_MOST_ROWS - 1 :] = [counted(len(names) - _MOST_ROWS + 1, f"other {places.noun}")]
    rows = {
        rank: min(row, len(names) - 1) for row, own in enumerate(hosts.values()) for rank in own
    }

    def dots(name: str, ranks: Sequence[RankSummary], **marker: object) -> plot.Json:
        times_ms = [it.lateness_ms or 0.0 for it in ranks]
        hovers = [
            plot.text(places.name(it.rank), f"lateness: {plot.exact(ms, 'ms')} a step")
            for it, ms in zip(ranks, times_ms, strict=True)
        ]
        y = [rows[it.rank] for it in ranks]
        return plot.trace("scatter", name, hovers, x=times_ms, y=y, mode="markers", marker=marker)

    slow = [it for it in latest if it.is_slow]
    traces = [
        dots("rank", [it for it in latest if not it.is_slow], color=plot.BLUE, size=8, opacity=0.5),
        dots("slow rank", slow, color=plot.VERMILION, size=12, symbol="triangle-down"),
    ]
    rows_axis = plot.named_axis(
        places.noun.capitalize(), range(len(names)), names, range=[len(names) - 0.5, -0.5]
    )
    figure = plot.figure(
        traces,
        110 + 24 * max(len(names), 3),
        xaxis=plot.axis("Lateness (ms a step)", rangemode="tozero"),
        yaxis=rows_axis | {"showgrid": True},
        showlegend=bool(slow),
    )
    note = (
        "A dot is a rank. One that is late with no extra work, against the median rank of its"
        " stage, was itself held up."
    )
    return Chart("Lateness by rank and host", note, figure)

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
    times_ms = {it.rank: it.lateness_ms for it in ranks if it.lateness_ms is not None}
    if not any(times_ms.values()):
        return None
    # The latest rank is often one that a slow rank held up, so those come first.
    latest = sorted(
        (it for it in ranks if it.rank in times_ms),
        key=lambda it: (not it.is_slow, -times_ms[it.rank]),
    )
    listed, first = latest[:_MOST_LISTED], latest[0]
    who = f"slow {places.name(first.rank)}" if first.is_slow else "the latest"
    lead = (
        f"A rank's groups wait for it {number(median(times_ms.values()))} ms a step at the median,"
        f" and {number(times_ms[first.rank])} ms for {who}."
    )
    ranking = table(
        f"{'Slow ranks, then the latest' if first.is_slow else 'The latest ranks'}, in ms a step",
        {
            "Rank": [slow_cell(str(it.rank), it.is_slow) for it in listed],
            "Host": [places.hosts.get(it.rank) for it in listed],
            "Lateness": [it.lateness_ms for it in listed],
            "Extra work": [it.excess_ms for it in listed],
        },
    )
    return Section("lateness", "Lateness", lead, [_chart(latest, places)], beside=[ranking])


def _rank_label(rank: int, places: Places) -> str:
    return f"rank {rank} ({places.host(rank)})" if rank in places.hosts else f"rank {rank}"


def _chart(latest: Sequence[RankSummary], places: Places) -> Chart:
    """A dot for every rank. Many share their host's row, and hosts that do not fit the last."""
    by_host = len(latest) > _MOST_ROWS
    hosts = places.by_host(it.rank for it in latest)
    if not by_host:
        hosts = {_rank_label(it.rank, places): [it.rank] for it in latest}
    names = list(hosts)
    if len(names) > _MOST_ROWS:
        names[_MOST_ROWS - 1 :] = [counted(len(names) - _MOST_ROWS + 1, f"other {places.noun}")]
    # A host's ranks are often equally late, so they are spread over the height of its row.
    rows = {
        rank: min(row, len(names) - 1) + 0.6 * ((place + 0.5) / len(own) - 0.5)
        for row, own in enumerate(hosts.values())
        for place, rank in enumerate(sorted(own))
    }

    def dots(name: str, ranks: Sequence[RankSummary], **marker: object) -> plot.Json:
        times_ms = [it.lateness_ms or 0.0 for it in ranks]
        hovers = [
            plot.text(places.name(it.rank), f"lateness: {plot.exact(ms, 'ms')} a step")
            for it, ms in zip(ranks, times_ms, strict=True)
        ]
        y = [round(rows[it.rank], 2) for it in ranks]
        return plot.trace(
            "scatter",
            name,
            hovers,
            x=times_ms,
            y=y,
            mode="markers",
            marker=marker,
            cliponaxis=False,
        )

    slow = [it for it in latest if it.is_slow]
    traces = [
        dots(
            "rank",
            [it for it in latest if not it.is_slow],
            color=plot.BLUE,
            size=8,
            opacity=0.6 if by_host else 1,
        ),
        dots("slow rank", slow, color=plot.VERMILION, size=12, symbol="triangle-down"),
    ]
    rows_axis = plot.named_axis(
        places.noun.capitalize() if by_host else "Rank",
        range(len(names)),
        names,
        range=[len(names) - 0.5, -0.5],
    )
    figure = plot.figure(
        traces,
        max(180, 100 + 26 * len(names)),
        xaxis=plot.axis("Lateness (ms a step)", rangemode="tozero"),
        yaxis=rows_axis | {"showgrid": True},
        showlegend=bool(slow),
    )
    note = (
        "A dot is a rank. Late is not slow: a rank with no extra work, against the median of its"
        " stage, was held up by another, or is late by its place in the pipeline."
    )
    return Chart("Lateness by rank and host", note, figure)

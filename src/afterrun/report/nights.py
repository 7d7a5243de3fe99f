"""Step time over the job's earlier nights, with what changed."""

from collections.abc import Sequence
from statistics import median

from sqlalchemy import Connection

from afterrun.core.findings import counted, some
from afterrun.diagnosis.changes import Change, changes_by_night
from afterrun.diagnosis.nights import Night, timeline
from afterrun.diagnosis.summary import number
from afterrun.report import plotting as plot
from afterrun.report.parts import Chart, Section, table
from afterrun.report.rendering import moment


def section(connection: Connection, run_id: int) -> Section | None:
    """The nights that the run was judged against, and then its own."""
    line = timeline(connection, run_id)
    if not line or not (earlier_ms := [it.step_ms for it in line.earlier if it.step_ms]):
        return None
    own, nights = line.own, [*line.earlier, line.own]
    changes = changes_by_night(connection, nights)
    usual_ms = median(earlier_ms)
    lead = f"The median of {counted(len(earlier_ms), 'earlier night')} is {number(usual_ms)} ms."
    if own.step_ms:
        lead += f" This one took {number(own.step_ms)} ms, {own.step_ms / usual_ms - 1:+.1%}."
    listing = table(
        "Latest first",
        {
            "Night": [moment(it.night_at) for it in nights[::-1]],
            "Run": [str(it.run_id) for it in nights[::-1]],
            "Step, ms": [it.step_ms for it in nights[::-1]],
            "Slow": [some(it.culprits, 3) or None for it in nights[::-1]],
            "Changed since the night before": [
                "; ".join(_told(it)) or None for it in changes[::-1]
            ],
        },
        shown=7,
    )
    chart = _chart(nights, changes, usual_ms)
    return Section("nights", "Earlier nights", lead, [chart], below=[listing])


def _told(changes: Sequence[Change]) -> list[str]:
    return [f"{change.what}: {change.before} → {change.after}" for change in changes]


def _chart(nights: Sequence[Night], changes: Sequence[Sequence[Change]], usual_ms: float) -> Chart:
    x, y = list(range(len(nights))), [it.step_ms for it in nights]
    hovers = [
        plot.text(
            f"{moment(it.night_at)}, run {it.run_id}",
            plot.exact(it.step_ms or 0.0, "ms"),
            *(line[:100] for line in _told(changed)[:6]),
        )
        for it, changed in zip(nights, changes, strict=True)
    ]
    traces = [
        plot.trace(
            "scatter",
            "median of earlier nights",
            [plot.exact(usual_ms, "ms")] * 2,
            x=[-0.5, len(x) - 0.5],
            y=[usual_ms] * 2,
            mode="lines",
            line={"color": plot.GREY, "dash": "dot", "width": 1.5},
        ),
        plot.trace(
            "scatter",
            "median step",
            hovers,
            x=x,
            y=y,
            mode="lines+markers",
            marker={"color": plot.BLUE, "size": 8},
        ),
        plot.trace(
            "scatter",
            "something changed",
            [hover for hover, changed in zip(hovers, changes, strict=True) if changed],
            x=[place for place in x if changes[place]],
            y=[y[place] for place in x if changes[place]],
            mode="markers",
            marker={"color": plot.ORANGE, "size": 13, "symbol": "diamond"},
        ),
    ]
    dates = [*(moment(it.night_at)[:10] for it in nights[:-1]), "this night"]
    figure = plot.figure(
        traces,
        260,
        xaxis=plot.named_axis("Night", x, dates, range=[-0.5, len(x) - 0.5]),
        yaxis=plot.axis("Step time (ms)", range=[0, 1.15 * max(filter(None, y))]),
    )
    return Chart(
        "Step time by night", "Only nights with this layout of ranks are compared.", figure
    )

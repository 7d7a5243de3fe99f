"""The kinds of communication operator that take the most time."""

from collections.abc import Sequence

from afterrun.diagnosis.summary import OpKindSummary, number
from afterrun.report import plotting as plot
from afterrun.report.parts import Chart, Section, table

_MOST_BARS = 8


def section(kinds: Sequence[OpKindSummary]) -> Section | None:
    """`kinds` come costliest first."""
    if not (total_ms := sum(kind.elapse_ms for kind in kinds)):
        return None
    lead = (
        f"The mean rank spends {number(total_ms)} ms a step in communication operators, overlapped"
        f" or not; {kinds[0].elapse_ms / total_ms:.0%} of that in {_name(kinds[0])}."
    )
    # Waiting shows only where several ranks recorded the same operator.
    is_split = any(kind.waiting_ms for kind in kinds)
    listing = table(
        "In a step of the mean rank",
        {
            "Kind": [*map(_name, kinds)],
            "Operators": [kind.op_count for kind in kinds],
            "Time, ms": [kind.elapse_ms for kind in kinds],
            "Waiting, ms": [kind.waiting_ms if is_split else None for kind in kinds],
        },
        shown=_MOST_BARS,
    )
    return Section("operators", "Operators", lead, [_chart(kinds, is_split)], beside=[listing])


def _name(kind: OpKindSummary) -> str:
    return f"{kind.op_kind} ({kind.parallel_name})" if kind.parallel_name else kind.op_kind


def _chart(kinds: Sequence[OpKindSummary], is_split: bool) -> Chart:
    shown = kinds[:_MOST_BARS]
    rows = list(range(len(shown)))
    hovers = [
        plot.text(
            _name(kind),
            f"in all: {plot.exact(kind.elapse_ms, 'ms')}",
            f"waiting: {plot.exact(kind.waiting_ms, 'ms')}" if is_split else "",
        )
        for kind in shown
    ]
    parts = [
        ("transfer", plot.SKY, [kind.elapse_ms - kind.waiting_ms for kind in shown]),
        ("waiting", plot.ORANGE, [kind.waiting_ms for kind in shown]),
    ]
    if not is_split:
        parts = [("transfer or waiting", plot.PURPLE, [kind.elapse_ms for kind in shown])]
    figure = plot.figure(
        [
            plot.trace("bar", name, hovers, x=ms, y=rows, orientation="h", marker={"color": colour})
            for name, colour, ms in parts
        ],
        130 + 24 * len(shown),
        xaxis=plot.axis("Time (ms a step)"),
        yaxis=plot.named_axis("Kind", rows, map(_name, shown), autorange="reversed"),
        showlegend=True,
    )
    note = "" if shown == kinds else f"The costliest {len(shown)} of {len(kinds):,} kinds."
    return Chart("Time by operator kind", note, figure)

"""Where step time goes: by rank, grouped by pipeline stage."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from afterrun.core.findings import counted
from afterrun.diagnosis.summary import RankSummary, StageSummary, number
from afterrun.report import plotting as plot
from afterrun.report.parts import Chart, Section, table
from afterrun.report.places import Places

_COLOURS = {
    "computing": plot.BLUE,
    "transfer": plot.SKY,
    "waiting": plot.ORANGE,
    "transfer or waiting": plot.PURPLE,
    "idle": plot.GREY,
    "not broken down": plot.PALE,
}
_LEAST_REST = 0.005  # of a step; less is rounding


def section(
    ranks: Sequence[RankSummary], stages: Sequence[StageSummary], places: Places
) -> Section | None:
    if not (timed := [rank for rank in ranks if any(_parts_ms(rank).values())]):
        return None
    parts = [_parts_ms(rank) for rank in timed]
    means_ms = {name: fmean(own.get(name, 0) for own in parts) for name in _COLOURS}
    step_ms = sum(means_ms.values())
    shares = ", ".join(f"{ms / step_ms:.0%} {name}" for name, ms in means_ms.items() if ms)
    by_stage = table(
        "The mean rank of each stage, in ms a step",
        {
            "Stage": [str(stage.stage) for stage in stages],
            "Ranks": [stage.rank_count for stage in stages],
            "Step": [stage.step_ms for stage in stages],
            **{name.capitalize(): [_parts_ms(it).get(name) for it in stages] for name in _COLOURS},
        },
        shown=8,
    )
    lead = f"The mean rank's {number(step_ms)} ms: {shares}."
    return Section("step", "Step time", lead, [_chart(timed, places)], below=[by_stage])


def _parts_ms(row: RankSummary | StageSummary) -> dict[str, float]:
    parts = {
        "computing": row.computing_ms,
        "transfer": row.transfer_ms,
        "waiting": row.waiting_ms,
        "transfer or waiting": row.communication_ms if row.waiting_ms is None else None,
        "idle": row.free_ms,
    }
    known = {name: ms for name, ms in parts.items() if ms is not None}
    if row.step_ms and (rest_ms := row.step_ms - sum(known.values())) > _LEAST_REST * row.step_ms:
        known["not broken down"] = rest_ms
    return known


def _busiest_of_hosts(ranks: Sequence[RankSummary], places: Places) -> list[RankSummary]:
    """One rank for each host, worst first. A host's mean would hide its slow rank."""
    worst_first = sorted(ranks, key=lambda it: (not it.is_slow, -(it.excess_ms or 0)))
    by_rank = {it.rank: it for it in worst_first}
    return [by_rank[own[0]] for own in places.by_host(by_rank).values()]


def _chart(ranks: Sequence[RankSummary], places: Places) -> Chart:
    stages: dict[int, list[RankSummary]] = defaultdict(list)
    for rank in sorted(ranks, key=lambda it: it.stage):
        stages[rank.stage].append(rank)
    note = "A slow rank waits least: the others wait for it."
    is_whole = len(ranks) <= plot.MOST_MARKS
    if not is_whole:
        most = max(1, plot.MOST_MARKS // len(stages))
        stages = {stage: _busiest_of_hosts(own, places)[:most] for stage, own in stages.items()}
        each = ", each by its busiest rank" if places.hosts else ""
        shown = f"the busiest {places.noun}s of each stage, worst first{each}"
        note += f" Of {counted(len(ranks), 'rank')}, this shows {shown}."

    bars = [rank for own in stages.values() for rank in own]
    gaps = {stage: 0.7 * count for count, stage in enumerate(stages)}
    x = {rank.rank: count + gaps[rank.stage] for count, rank in enumerate(bars)}
    parts = [_parts_ms(rank) for rank in bars]
    hovers = [
        plot.text(
            f"{places.name(rank.rank)}, stage {rank.stage}",
            *(f"{name}: {plot.exact(ms, 'ms')}" for name, ms in own.items()),
        )
        for rank, own in zip(bars, parts, strict=True)
    ]
    traces = [
        plot.trace("bar", name, hovers, x=[*x.values()], y=heights, marker={"color": colour})
        for name, colour in _COLOURS.items()
        if any(heights := [own.get(name) for own in parts])
    ]
    top_ms = max(sum(own.values()) for own in parts)
    slow_x = [x[rank.rank] for rank in bars if rank.is_slow]
    traces.append(
        plot.trace(
            "scatter",
            "slow rank",
            [hover for rank, hover in zip(bars, hovers, strict=True) if rank.is_slow],
            x=slow_x,
            y=[top_ms * 1.04] * len(slow_x),
            mode="markers",
            marker={"symbol": "triangle-down", "size": 11, "color": plot.VERMILION},
        )
    )
    headings = [
        {
            "text": f"stage {stage}" if len(stages) <= 16 else str(stage),
            "x": fmean(x[rank.rank] for rank in own),
            "y": 1,
            "yref": "paper",
            "yanchor": "bottom",
        }
        for stage, own in stages.items()
    ]
    by_host = bool(places.hosts) and not is_whole
    names = [places.host(rank.rank) if by_host else str(rank.rank) for rank in bars]
    # A few bars keep a bar's width, and do not fill the page.
    end = max(x.values())
    margin = max(0.7, (10 - end) / 2)
    figure = plot.figure(
        traces,
        340 if is_whole else 390,
        xaxis=plot.named_axis(
            "Host" if by_host else "Rank",
            x.values(),
            names,
            range=[-margin, end + margin],
            tickangle=-90 if len(bars) * max(map(len, names)) > 128 else 0,
        ),
        yaxis=plot.axis("Time (ms a step)", range=[0, top_ms * 1.08]),
        annotations=headings if len(stages) > 1 else [],
    )
    return Chart("Step time by rank", note, figure)

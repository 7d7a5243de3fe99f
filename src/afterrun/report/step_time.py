"""Where step time goes: by rank, grouped by pipeline stage."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from afterrun.core.findings import counted, named
from afterrun.diagnosis.summary import RankSummary, StageSummary, number
from afterrun.report import plotting as plot
from afterrun.report.parts import Chart, Section, table
from afterrun.report.places import Places

_COLOURS = {
    "computing": plot.BLUE,
    "computing or idle": plot.SLATE,
    "transfer": plot.SKY,
    "waiting": plot.ORANGE,
    "transfer or waiting": plot.PURPLE,
    "idle": plot.GREY,
    "not broken down": plot.PALE,
}
_FEW_BARS = 16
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
        f"The mean rank{' of each stage' * (len(stages) > 1)}, in ms a step",
        {
            "Stage": [str(stage.stage) if len(stages) > 1 else None for stage in stages],
            "Ranks": [stage.rank_count for stage in stages],
            "Step": [stage.step_ms for stage in stages],
            **{name.capitalize(): [_parts_ms(it).get(name) for it in stages] for name in _COLOURS},
        },
        shown=8,
    )
    lead = f"The mean step of the mean rank, {number(step_ms)} ms: {shares}."
    if untimed := sorted({rank.rank for rank in ranks} - {rank.rank for rank in timed}):
        lead += f" There are no times of {named('rank', untimed)}."
    is_complete = places.is_whole_job and all(rank.waiting_ms is not None for rank in ranks)
    if means_ms["transfer"] and not is_complete:
        lead += " Waiting for ranks whose operators were not read may count as transfer."
    beside, below = ([by_stage], []) if len(timed) <= _FEW_BARS else ([], [by_stage])
    return Section("step", "Step time", lead, [_chart(timed, places)], beside=beside, below=below)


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
        is_work = row.computing_ms is None and row.communication_ms is not None
        known["computing or idle" if is_work else "not broken down"] = rest_ms
    return known


def _busiest(ranks: Sequence[RankSummary], places: Places) -> list[RankSummary]:
    """As many hosts as fit: the slow ones, then the busiest of each stage in turn.

    A host's busiest rank stands for it, since its mean would hide one slow rank.
    """
    worst_first = sorted(ranks, key=lambda it: (not it.is_slow, -(it.excess_ms or 0)))
    turns: list[tuple[int, RankSummary]] = []
    for stage in _by_stage(worst_first).values():
        by_rank = {it.rank: it for it in stage}
        turns += enumerate(by_rank[own[0]] for own in places.by_host(by_rank).values())
    turns.sort(key=lambda turn: (turn[0] > 0, not turn[1].is_slow, turn[0]))
    return [rank for _, rank in turns[: plot.MOST_MARKS]]


def _by_stage(ranks: Sequence[RankSummary]) -> dict[int, list[RankSummary]]:
    stages = defaultdict(list)
    for rank in ranks:
        stages[rank.stage].append(rank)
    return dict(sorted(stages.items()))


def _chart(ranks: Sequence[RankSummary], places: Places) -> Chart:
    is_whole = len(ranks) <= plot.MOST_MARKS
    stages = _by_stage(ranks if is_whole else _busiest(ranks, places))
    note = "Within a stage, a slow rank waits least: the others wait for it."
    if not is_whole:
        each = ", each by its busiest rank" if places.hosts else ""
        shown = f"the {sum(map(len, stages.values()))} busiest {places.noun}s, stage by stage{each}"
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
            "yanchor": "top",
        }
        for stage, own in stages.items()
    ]
    by_host = bool(places.hosts) and not is_whole
    names = [places.host(rank.rank) if by_host else str(rank.rank) for rank in bars]
    figure = plot.figure(
        traces,
        340 if is_whole else 390,
        xaxis=plot.named_axis(
            "Host" if by_host else "Rank",
            x.values(),
            names,
            range=plot.bar_range(max(x.values())),
            tickangle=-90 if len(bars) * max(map(len, names)) > 128 else 0,
        ),
        yaxis=plot.axis(
            "Time (ms a step)",
            range=[0, top_ms * (1.17 if len(stages) > 1 else 1.08)],
            showgrid=False,
            ticks="outside",
        ),
        annotations=headings if len(stages) > 1 else [],
    )
    return Chart("Step time by rank", note, figure)

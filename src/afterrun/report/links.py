"""Links: a rank-by-rank heat map for each transport, and the slowest links."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from math import inf
from statistics import fmean
from typing import Any

from afterrun.core.findings import counted, spans
from afterrun.diagnosis.summary import LinkSummary, number
from afterrun.report import plotting as plot
from afterrun.report.parts import Chart, Section, Table, table
from afterrun.report.places import Places, slow_cell

# Darker is slower, so that the order holds without colour.
_SCALE = [
    [0, "#5c2100"],
    [0.45, plot.VERMILION],
    [0.75, "#f2bd5c"],
    [0.9, "#bfe0f5"],
    [1, "#bfe0f5"],
]
_LEAST_TRANSIT_MS = 0.1  # in a step; a link that is busy for less shows latency, not bandwidth
_MOST_LISTED = 50
_MOST_NUMBERED = 16  # ranks up to which a cell has room for its bandwidth
_MOST_NAMED = 32  # and a row for its label

Ends = tuple[int | None, int | None]


def section(links: Sequence[LinkSummary], places: Places) -> Section | None:
    if not links:
        return None
    links = sorted(links, key=_worst_first)
    transports: dict[str, list[LinkSummary]] = defaultdict(list)
    for link in links:
        transports[link.transport].append(link)
    charts = [_chart(name, own, places) for name, own in sorted(transports.items())]
    if len(charts) > 1:
        charts.insert(0, _chart("All", links, places))
    lead = f"{counted(len(links), 'link')}, each way counted apart. "
    if percents := [it for it in map(_percent, links) if it is not None]:
        lead += f"The slowest reaches {min(percents):.0f}% of the bandwidth of comparable links:"
        lead += " those with the same transport and similar traffic."
    else:
        lead += "None can be compared: that takes links with the same transport and enough traffic."
    return Section("links", "Links", lead, charts, beside=[_totals(transports), _slowest(links)])


def _percent(link: LinkSummary) -> float | None:
    if not link.comparable_gb_s or (link.transit_ms < _LEAST_TRANSIT_MS and not link.is_slow):
        return None
    return 100 * link.bandwidth_gb_s / link.comparable_gb_s


def _worst_first(link: LinkSummary) -> tuple[bool, float, float]:
    return not link.is_slow, _percent(link) or inf, -link.transit_ms


def _name(rank: int | None) -> str:
    return "?" if rank is None else str(rank)


def _totals(transports: dict[str, list[LinkSummary]]) -> Table:
    names = sorted(transports)
    sizes_mb = [sum(link.size_mb for link in transports[name]) for name in names]
    times_ms = [sum(link.transit_ms for link in transports[name]) for name in names]
    return table(
        "All links",
        {
            "Transport": names,
            "Links": [len(transports[name]) for name in names],
            "MB a step": sizes_mb,
            "Mean GB/s": [size / time for size, time in zip(sizes_mb, times_ms, strict=True)],
        },
    )


def _slowest(links: Sequence[LinkSummary]) -> Table:
    listed = links[:_MOST_LISTED]
    return table(
        "Slowest first" if listed == links else f"The {len(listed)} slowest",
        {
            "Ranks": [
                slow_cell(f"{_name(it.src_rank)} → {_name(it.dst_rank)}", it.is_slow)
                for it in listed
            ],
            "Transport": [link.transport for link in listed],
            "MB a step": [link.size_mb for link in listed],
            "GB/s": [link.bandwidth_gb_s for link in listed],
            "% of comparable": [*map(_percent, listed)],
        },
        shown=8,
    )


def _shown_ranks(links: Sequence[LinkSummary], places: Places) -> tuple[list[int], str]:
    """All ranks if they fit, else hosts in the order of their slowest links."""
    ends = dict.fromkeys(it for link in links for it in link[:2] if it is not None)
    if len(ends) <= plot.MOST_MARKS:
        return sorted(ends), ""
    hosts = places.by_host(ends)
    share = plot.MOST_MARKS // 2  # so that the two ends of the worst link always fit
    shown: list[int] = []
    for ranks in hosts.values():
        some = ranks[: share if len(hosts) > 1 else plot.MOST_MARKS]
        if len(shown) + len(some) > plot.MOST_MARKS:
            break
        shown += sorted(some)
    kept = f"the {len(places.by_host(shown)):,} with the slowest links, worst first"
    extent = f"{len(shown):,} of {len(ends):,} ranks"
    return shown, f" Of {counted(len(hosts), places.noun)}, this shows {kept}: {extent}."


def _hover(link: LinkSummary, places: Places) -> str:
    usual = link.comparable_gb_s
    return plot.text(
        f"from {places.name(link.src_rank)}",
        f"to {places.name(link.dst_rank)}",
        f"{link.transport}: {plot.exact(link.bandwidth_gb_s, 'GB/s')}",
        f"comparable links: {plot.exact(usual, 'GB/s')}" if usual else "no link to compare it with",
        f"{plot.exact(link.size_mb, 'MB')} in {plot.exact(link.transit_ms, 'ms')} a step",
    )


def _chart(name: str, links: Sequence[LinkSummary], places: Places) -> Chart:
    """`links` come worst first, and a cell shows the worst between its two ranks."""
    known, extent = _shown_ranks(links, places)
    has_unknown = any(None in link[:2] for link in links)
    ranks: list[int | None] = [*known, None] if has_unknown else [*known]
    at = {rank: place for place, rank in enumerate(ranks)}
    cells: dict[Ends, LinkSummary] = {
        link[:2]: link for link in reversed(links) if link.src_rank in at and link.dst_rank in at
    }

    def grid(value: Callable[[LinkSummary], Any], empty: str | None = None) -> list[list[Any]]:
        return [[value(cells[s, d]) if (s, d) in cells else empty for d in ranks] for s in ranks]

    def layer(z: Callable[[LinkSummary], float | None], **settings: Any) -> plot.Json:
        hovers = grid(lambda link: "" if z(link) is None else _hover(link, places), "")
        if len(ranks) <= _MOST_NUMBERED:
            numbers = grid(lambda it: "" if z(it) is None else number(it.bandwidth_gb_s), "")
            settings |= {"text": numbers, "texttemplate": "%{text}", "textfont": {"size": 10}}
        return plot.trace("heatmap", name, hovers, z=grid(z), **settings)

    scale_title = {"text": "Bandwidth (% of comparable links)", "side": "right"}
    slow = [link for link in cells.values() if link.is_slow]
    traces = [
        layer(
            lambda link: 0 if _percent(link) is None else None,
            colorscale=[[0, plot.PALE], [1, plot.PALE]],
            showscale=False,
        ),
        layer(_percent, colorscale=_SCALE, zmin=0, zmax=100, colorbar={"title": scale_title}),
    ]
    note = "Darker is slower." + " A ring marks a link that a finding names." * bool(slow)
    if len(ranks) <= _MOST_NUMBERED:
        note += " Numbers are GB/s."
    if any(_percent(link) is None for link in cells.values()):
        note += " Grey links carry too little to judge, or have none to compare with."
    if has_unknown:
        note += " ? stands for ranks that the files do not name; it shows the slowest such link."
    radius = max(0.5, min(1.3, len(ranks) / 32))
    rings = [
        {
            "type": "circle",
            "x0": at[link.dst_rank] - radius,
            "x1": at[link.dst_rank] + radius,
            "y0": at[link.src_rank] - radius,
            "y1": at[link.src_rank] + radius,
            "line": {"color": plot.INK, "width": 1.5},
        }
        for link in slow
    ]
    ticks, names, borders = _ticks(ranks, places)
    height = min(560, 240 + 20 * len(ranks))
    is_roomy = len(names) * max(len(line) for name in names for line in name.split("\n")) <= 64
    span = [-0.5, len(ranks) - 0.5]
    frame = {"constrain": "domain", "showline": True, "mirror": True, "tickfont": {"size": 10}}
    figure = plot.figure(
        traces,
        height,
        width=height + 110,
        xaxis=plot.named_axis(
            "Receiving rank", ticks, names, range=span, tickangle=0 if is_roomy else -90, **frame
        ),
        yaxis=plot.named_axis(
            "Sending rank", ticks, names, range=span[::-1], scaleanchor="x", **frame
        ),
        shapes=[*borders, *rings],
    )
    return Chart(name, note + extent, figure)


def _ticks(
    ranks: Sequence[int | None], places: Places
) -> tuple[list[float], list[str], list[plot.Json]]:
    """Places, their labels, and lines between hosts. Many ranks are labelled host by host."""
    hosts = [
        places.host(rank) if rank is not None and rank in places.hosts else None for rank in ranks
    ]
    blocks = [list(own) for _, own in groupby(range(len(ranks)), hosts.__getitem__)]
    line = {"type": "line", "layer": "below", "line": {"color": plot.PALE, "width": 1}}
    borders = [
        line | {f"{a}0": edge, f"{a}1": edge, f"{b}0": -0.5, f"{b}1": len(ranks) - 0.5}
        for edge in (block[0] - 0.5 for block in blocks[1:])
        for a, b in ("xy", "yx")
    ]
    if len(ranks) <= _MOST_NAMED or not 1 < len(blocks) <= _MOST_NAMED // 2:
        stride = 1 if len(ranks) <= _MOST_NAMED else 2
        return [*range(0, len(ranks), stride)], [*map(_name, ranks[::stride])], borders
    names = [
        f"{hosts[block[0]] or '?'}\n{spans((r for at in block if (r := ranks[at]) is not None), 2)}"
        for block in blocks
    ]
    return [*map(fmean, blocks)], names, borders

"""Pieces of Plotly figures, as plain JSON. What all charts share is in charts.js."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

Json = dict[str, Any]

# From Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, SKY, ORANGE, VERMILION, PURPLE = "#0072b2", "#8fcbee", "#e69f00", "#b84300", "#cc79a7"
INK, SLATE, GREY, PALE = "#1c2430", "#5d7f99", "#a9b1bb", "#dfe3e8"

MOST_MARKS = 64  # bars, or cells in a row: as many as can carry a label at a laptop's width

_LONGEST_LABEL = 28


def text(*lines: str) -> str:
    """Plotly reads tags and entities in every label, so all text goes through here."""
    return "<br>".join(html.escape(line, quote=False) for line in lines if line)


def label(name: str) -> str:
    """Long lines are cut in the middle, since names may differ at either end."""
    half = _LONGEST_LABEL // 2
    lines = name.split("\n", 1)
    return text(*(it if len(it) <= 2 * half else f"{it[: half - 1]}…{it[-half:]}" for it in lines))


def exact(value: float, unit: str) -> str:
    digits = "," if isinstance(value, int) else ",.3f" if abs(value) >= 0.1 else ".3g"
    return f"{value:{digits}} {unit}"


def bar_range(last: float) -> list[float]:
    """For bars from 0 to `last`. A few keep a bar's width, and do not fill the page."""
    margin = max(0.7, (6 - last) / 2)
    return [-margin, last + margin]


def axis(title: str, **settings: Any) -> Json:
    return {"title": {"text": title}, **settings}


def named_axis(title: str, places: Iterable[float], names: Iterable[str], **settings: Any) -> Json:
    """Names at numeric places. As categories, equal names would be merged."""
    ticks = {"tickvals": list(places), "ticktext": list(map(label, names)), "showgrid": False}
    return axis(title, **ticks, **settings)


def trace(kind: str, name: str, hovers: Sequence[Any], **settings: Any) -> Json:
    return {"type": kind, "name": name, "hovertext": hovers, "hoverinfo": "text", **settings}


def figure(traces: Sequence[Json], height: int, **layout: Any) -> Json:
    return {"data": traces, "layout": {"height": height, **layout}}

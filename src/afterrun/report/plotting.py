"""Pieces of Plotly figures, as plain JSON. What all charts share is in charts.js."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

Json = dict[str, Any]

# From Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, SKY, ORANGE, VERMILION, PURPLE = "#0072b2", "#8fcbee", "#e69f00", "#b84300", "#cc79a7"
INK, GREY, PALE = "#1c2430", "#a9b1bb", "#dfe3e8"

MOST_MARKS = 64  # bars, or cells in a row: as many as can carry a label at a laptop's width

_LONGEST_LABEL = 24


def text(*lines: str) -> str:
    """Plotly reads tags and entities in every label, so all text goes through here."""
    return "<br>".join(html.escape(line, quote=False) for line in lines if line)


def label(name: str) -> str:
    """Cut in the middle, since the names of hosts differ at either end."""
    half = _LONGEST_LABEL // 2
    return text(name if len(name) <= _LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}")


def exact(value: float, unit: str) -> str:
    return f"{value:,.3f} {unit}" if isinstance(value, float) else f"{value:,} {unit}"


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

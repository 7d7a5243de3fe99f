"""What pages are made of. All text in these is plain; the templates escape it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Marked:
    """A cell that stands out. `style` is a class in style.css."""

    text: str
    style: str
    tooltip: str = ""


Cell = str | int | float | Marked | None


@dataclass(frozen=True)
class Table:
    """Rows after the first `shown` are folded away. Numbers are quantities; names are text."""

    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    shown: int = 10
    style: str = ""

    @property
    def fold(self) -> int:
        """A row or two take no more room than the line that would unfold them."""
        return self.shown if len(self.rows) > self.shown + 2 else len(self.rows)

    @property
    def numeric(self) -> list[bool]:
        columns = zip(*self.rows, strict=True)
        return [any(isinstance(cell, int | float) for cell in cells) for cells in columns]


def table(
    caption: str, columns: dict[str, Sequence[Cell]], shown: int = 10, style: str = ""
) -> Table:
    """A table of those columns in which anything is known."""
    known = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
    return Table(caption, list(known), list(zip(*known.values(), strict=True)), shown, style)


class Chart(NamedTuple):
    """A Plotly figure. `note` says how to read it, and what it leaves out."""

    label: str
    note: str
    figure: dict[str, Any]


@dataclass(frozen=True)
class Section:
    """Of several `charts`, one shows at a time, and the reader switches by their labels."""

    anchor: str
    title: str
    lead: str
    charts: Sequence[Chart] = ()
    above: Sequence[Table] = ()
    beside: Sequence[Table] = ()
    below: Sequence[Table] = ()

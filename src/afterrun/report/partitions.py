"""A graph's partitions: the grid of what holds in each, and their balance."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from sqlalchemy import Connection

from afterrun.core.findings import counted, spans
from afterrun.report import plotting as plot
from afterrun.report.parts import Chart, Marked, Section, Table, table
from afterrun.store.tables.partitions import partition, partition_check
from afterrun.store.tables.runs import by_run, run_result

# Worst first.
_SIGNS = {"failed": "✕", "not checked": "?", "passed": "✓"}
_VERDICTS = {"failed": "failed", "partial": "checked in part", "passed": "passed"}
_MEASURES = {
    "owned_nodes": ("Owned nodes", "nodes"),
    "owned_edges": ("Owned edges", "edges"),
    "training_nodes": ("Training nodes", "nodes"),
    "halo_nodes": ("Halo nodes", "nodes"),
    "cut_edges": ("Cut edges", "edges"),
    "feature_bytes": ("Features", "bytes"),
}
_MOST_SINGLE_ROWS = 8

Sizes = Mapping[int, int]  # by partition


def section(connection: Connection, run_id: int) -> Section | None:
    rows = connection.execute(by_run(partition).where(run_result.c.run_id == run_id)).all()
    if not rows:
        return None
    verdicts = Counter(row.verdict for row in rows)
    told = ", ".join(
        f"{verdicts[key]:,} {word}" for key, word in _VERDICTS.items() if verdicts[key]
    )
    measures: dict[tuple[str, str], Sizes] = {}
    for column, measure in _MEASURES.items():
        sizes = {row.partition: getattr(row, column) for row in rows}
        known = {number: size for number, size in sizes.items() if size is not None}
        if any(known.values()):
            measures[measure] = known
    return Section(
        "partitions",
        "Partitions",
        f"{counted(len(rows), 'partition')}: {told}.",
        [_chart(*measure, sizes, len(rows)) for measure, sizes in measures.items()],
        above=[_grid(connection, run_id)],
        beside=[_balance(measures, len(rows))],
    )


def _grid(connection: Connection, run_id: int) -> Table:
    """Plain HTML, like the findings that it backs. Of many partitions, equal ones share a row."""
    cells: dict[int, dict[str, Marked]] = defaultdict(dict)
    query = by_run(partition_check).where(run_result.c.run_id == run_id)
    for check in connection.execute(query):
        _, number, invariant, outcome, note = tuple(check)
        tooltip = f"{invariant}: {outcome}" + (f", because {note}" if note else "")
        cells[number][invariant] = Marked(_SIGNS[outcome], outcome.replace(" ", "-"), tooltip)
    invariants = sorted({invariant for own in cells.values() for invariant in own})
    alike: dict[tuple[Marked | None, ...], list[int]] = defaultdict(list)
    for number, own in sorted(cells.items()):
        alike[tuple(map(own.get, invariants))].append(number)

    def badness(row: Sequence[Marked | None]) -> list[int]:
        signs = [cell.text for cell in row if cell]
        return [-signs.count(sign) for sign in _SIGNS.values()]

    worst_first = sorted(alike, key=badness)
    if len(cells) <= _MOST_SINGLE_ROWS:
        rows = [(str(number), *row) for row in worst_first for number in alike[row]]
    else:
        rows = [(spans(alike[row], 4), *row) for row in worst_first]
    key = ", ".join(f"{sign} {outcome}" for outcome, sign in _SIGNS.items())
    return Table(
        f"Invariants, worst partition first: {key}", ["Partition", *invariants], rows, 12, "grid"
    )


def _balance(measures: Mapping[tuple[str, str], Sizes], count: int) -> Table:
    sizes = [list(own.values()) for own in measures.values()]
    return table(
        "Balance",
        {
            "Measure": [name if unit != "bytes" else f"{name}, {unit}" for name, unit in measures],
            "Known in": [None if len(own) == count else len(own) for own in sizes],
            "Mean": [round(fmean(own)) for own in sizes],
            "Largest": [*map(max, sizes)],
            "% of mean": [round(100 * max(own) / fmean(own)) for own in sizes],
        },
    )


def _chart(name: str, unit: str, sizes: Sizes, count: int) -> Chart:
    shown, mean = sorted(sizes), fmean(sizes.values())
    note = "The dotted line is the mean."
    if len(sizes) < count:
        note += f" Known for only {len(sizes):,} of {count:,} partitions."
    if len(shown) > plot.MOST_MARKS // 2:
        shown = sorted(shown, key=lambda number: -sizes[number])[: plot.MOST_MARKS // 2]
        note += f" This shows the largest {len(shown)} of {len(sizes):,}."
    x = list(range(len(shown)))
    hovers = [
        plot.text(
            f"partition {it}", plot.exact(sizes[it], unit), f"{sizes[it] / mean:.1%} of the mean"
        )
        for it in shown
    ]
    heights = [sizes[number] for number in shown]
    line = {"color": plot.INK, "dash": "dot", "width": 1.5}
    figure = plot.figure(
        [plot.trace("bar", name, hovers, x=x, y=heights, marker={"color": plot.BLUE})],
        240,
        xaxis=plot.named_axis("Partition", x, map(str, shown), range=plot.bar_range(x[-1])),
        yaxis=plot.axis(f"{name} ({'bytes' if unit == 'bytes' else 'count'})"),
        shapes=[
            {
                "type": "line",
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "y0": mean,
                "y1": mean,
                "line": line,
            }
        ],
    )
    return Chart(name, note, figure)

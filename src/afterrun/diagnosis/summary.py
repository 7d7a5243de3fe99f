"""What diagnosis stored of a run, for reports and commands."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table

from afterrun.store.tables import diagnosis as tables
from afterrun.store.tables.runs import by_run, run_result

STEP = "step time"  # the name of its figure
SIMILAR_SIZE = 2.0  # times, up to which the traffic of two links is alike


class RankSummary(NamedTuple):
    rank: int
    stage: int
    step_ms: float | None
    computing_ms: float | None
    communication_ms: float | None
    transfer_ms: float | None
    waiting_ms: float | None
    free_ms: float | None
    excess_ms: float | None
    lateness_ms: float | None
    is_slow: bool


class StageSummary(NamedTuple):
    stage: int
    rank_count: int
    step_ms: float | None
    computing_ms: float | None
    communication_ms: float | None
    transfer_ms: float | None
    waiting_ms: float | None
    free_ms: float | None


class LinkSummary(NamedTuple):
    src_rank: int | None
    dst_rank: int | None
    transport: str
    size_mb: float
    transit_ms: float
    bandwidth_gb_s: float
    comparable_gb_s: float | None
    is_slow: bool


class OpKindSummary(NamedTuple):
    op_kind: str
    parallel_name: str | None
    op_count: float
    elapse_ms: float
    waiting_ms: float


class NightRow(NamedTuple):
    digest: str
    night_at: str
    setup: str | None
    rank_count: int
    step_count: int
    step_ms: float | None
    extent: int
    min_regression_percent: float


class Figure(NamedTuple):
    figure: str
    unit: str
    value: float
    error: float
    size_mb: float | None = None

    @property
    def name(self) -> str:
        return f"{self.figure} ({number(self.size_mb)} MB)" if self.size_mb else self.figure

    def like(self, others: "Iterable[Figure]") -> "Figure | None":
        """The same figure among another run's. Links must have had similar traffic."""

        def times_apart(other: Figure) -> float:
            sizes_mb = self.size_mb or 1, other.size_mb or 1
            return max(sizes_mb) / min(sizes_mb)

        same = [it for it in others if it.figure == self.figure and times_apart(it) <= SIMILAR_SIZE]
        return min(same, key=times_apart, default=None)


class FigurePair(NamedTuple):
    figure: str
    unit: str
    a: float | None
    b: float | None
    change_percent: float | None


class Culprit(NamedTuple):
    rank: int | None
    host: str | None
    device: int | None
    is_link: bool
    dst_rank: int | None
    dst_host: str | None
    dst_device: int | None
    cost_ms: float | None

    def __str__(self) -> str:
        ends = ("?" if rank is None else rank for rank in (self.rank, self.dst_rank))
        return "link {}-{}".format(*ends) if self.is_link else f"rank {self.rank}"


def number(value: float) -> str:
    """With the digits that matter: `0.25`, `12.3`, `1,234`."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def rank_summaries(connection: Connection, run_id: int) -> list[RankSummary]:
    return [RankSummary(*row) for row in rows_of(connection, tables.rank_summary, run_id)]


def stage_summaries(connection: Connection, run_id: int) -> list[StageSummary]:
    query = tables.stage_summaries().where(run_result.c.run_id == run_id)
    return [StageSummary._make(row[1:]) for row in connection.execute(query)]


def link_summaries(connection: Connection, run_id: int) -> list[LinkSummary]:
    return [LinkSummary(*row) for row in rows_of(connection, tables.link_summary, run_id)]


def op_kind_summaries(connection: Connection, run_id: int) -> list[OpKindSummary]:
    """The costliest first."""
    return [OpKindSummary(*row) for row in rows_of(connection, tables.op_kind_summary, run_id)]


def figures(connection: Connection, run_id: int) -> list[Figure]:
    return [Figure(*row) for row in rows_of(connection, tables.night_figure, run_id)]


def figures_side_by_side(connection: Connection, a: int, b: int) -> list[FigurePair]:
    """Two runs' figures, and the parts of their mean rank's step."""

    def with_parts(run_id: int) -> list[Figure]:
        found, ranks = figures(connection, run_id), rank_summaries(connection, run_id)
        for part in ("computing", "transfer", "waiting", "free"):
            times_ms = [ms for rank in ranks if (ms := getattr(rank, f"{part}_ms")) is not None]
            if times_ms:
                found.append(Figure(f"{part}, mean rank", "ms", sum(times_ms) / len(times_ms), 0))
        return found

    after, pairs = with_parts(b), []
    for old in with_parts(a):
        if new := old.like(after):
            after.remove(new)
        value = new.value if new else None
        change = _change_percent(old.value, value)
        pairs.append(FigurePair((new or old).name, old.unit, old.value, value, change))
    return pairs + [FigurePair(new.name, new.unit, None, new.value, None) for new in after]


def _change_percent(old: float | None, new: float | None) -> float | None:
    return round(100 * (new / old - 1), 2) if old and new is not None else None


def rows_of(connection: Connection, table: Table, run_id: int) -> list[tuple[Any, ...]]:
    """A run's rows of a result table, in the order of its key."""
    query = by_run(table).where(run_result.c.run_id == run_id).order_by(*table.primary_key)
    return [tuple(row[1:]) for row in connection.execute(query)]

"""What diagnosis stored of a run, for reports and commands."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, Table

from afterrun.store.tables import diagnosis as tables
from afterrun.store.tables.runs import by_run, run_result

STEP = "step time"  # the name of its figure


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


class Figure(NamedTuple):
    figure: str
    unit: str
    value: float
    error: float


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

    def values(run_id: int) -> dict[tuple[str, str], float]:
        found = {(each.figure, each.unit): each.value for each in figures(connection, run_id)}
        ranks = rank_summaries(connection, run_id)
        for part in ("computing", "transfer", "waiting", "free"):
            times_ms = [ms for rank in ranks if (ms := getattr(rank, f"{part}_ms")) is not None]
            if times_ms:
                found[f"{part}, mean rank", "ms"] = sum(times_ms) / len(times_ms)
        return found

    before, after = values(a), values(b)
    pairs = [(*key, before.get(key), after.get(key)) for key in before | after]
    return [
        FigurePair(name, unit, old, new, _change_percent(old, new))
        for name, unit, old, new in pairs
    ]


def _change_percent(old: float | None, new: float | None) -> float | None:
    return round(100 * (new / old - 1), 2) if old and new is not None else None


def rows_of(connection: Connection, table: Table, run_id: int) -> list[tuple[Any, ...]]:
    """A run's rows of a result table, in the order of its key."""
    query = by_run(table).where(run_result.c.run_id == run_id).order_by(*table.primary_key)
    return [tuple(row[1:]) for row in connection.execute(query)]

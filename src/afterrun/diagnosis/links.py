"""Each link's traffic, and how long comparable links take over the same."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median, median_high
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from afterrun.diagnosis.robust import sigma
from afterrun.diagnosis.summary import SIMILAR_SIZE
from afterrun.diagnosis.timings import Timings
from afterrun.store import bulk
from afterrun.store.tables.profiles import link

_MOST_STEPS = 10
_BULK_MB = 16.0  # a step, from which latency no longer hides a link's bandwidth
_OTHER_KIND_SPREAD = 0.15  # kinds of operator use a link differently well
_OTHER_KIND_LEAD = 2.0  # times, beyond which the kind does not explain it


class Ends(NamedTuple):
    """A link. Where the files name no rank, the group and positions tell links apart."""

    src_rank: int | None
    dst_rank: int | None
    transport: str
    unnamed: tuple[str | None, int, int] | None = None

    @property
    def pair(self) -> object:
        """The same for both directions."""
        return self if self.unnamed else frozenset(self[:2])


@dataclass(slots=True)
class Flow:
    """One kind of operator of one group on one link. Figures are of the median step."""

    ends: Ends
    group_key: str | None
    op_kind: str
    is_p2p: bool
    steps: list[tuple[float, float]] = field(default_factory=list)  # size and time of each
    size_mb: float = 0.0
    bandwidth_gb_s: float = 0.0
    usual_gb_s: float | None = None  # of comparable flows
    spread: float = 0.0  # their relative standard deviation

    @property
    def transit_ms(self) -> float:
        return self.size_mb / self.bandwidth_gb_s

    @property
    def usual_ms(self) -> float:
        return self.size_mb / (self.usual_gb_s or self.bandwidth_gb_s)


def load_flows(connection: Connection, timings: Timings) -> list[Flow]:
    keys = link.c[
        "src_rank", "dst_rank", "transport", "group_key", "op_kind", "is_p2p",
        "src_position", "dst_position",
    ]  # fmt: skip
    steps = [timings.steps[row] for row in timings.typical_rows(_MOST_STEPS)]
    reporters = func.count(link.c.rank.distinct())  # both ends may report a link
    size, time = func.total(link.c.size_mb), func.total(link.c.transit_ms)
    query = (
        select(*keys, size / reporters, time / reporters)
        .where(link.c.result_id == timings.result_id, ~link.c.is_pick, link.c.transport != "LOCAL")
        .where(link.c.step.in_(steps) | link.c.step.is_(None))
        .where(link.c.src_position != link.c.dst_position)
        .where(link.c.size_mb > 1e-9, link.c.transit_ms > 1e-9)
        .group_by(*keys, link.c.step)
    )
    flows: dict[tuple[object, ...], Flow] = {}
    for row in bulk.tuples(connection, query):
        if (flow := flows.get(row[:8])) is None:
            src, dst, transport, group_key, kind, is_p2p, *positions = row[:8]
            unnamed = (group_key, *positions) if src is None or dst is None else None
            flow = flows[row[:8]] = Flow(
                Ends(src, dst, transport, unnamed), group_key, kind, is_p2p
            )
        flow.steps.append(row[8:])
    for flow in flows.values():
        flow.size_mb = median(size_mb for size_mb, _ in flow.steps)
        flow.bandwidth_gb_s = median_high(size_mb / time_ms for size_mb, time_ms in flow.steps)
    _compare(list(flows.values()))
    return list(flows.values())


def classes(flows: Sequence[Flow]) -> Iterator[list[Flow]]:
    """Flows of one transport and kind, and of similar size; smaller sizes first."""
    alike = defaultdict(list)
    for flow in sorted(flows, key=lambda flow: flow.size_mb):
        alike[flow.ends.transport, flow.op_kind].append(flow)
    for same in alike.values():
        while same:
            end = bisect_right(same, SIMILAR_SIZE * same[0].size_mb, key=lambda flow: flow.size_mb)
            yield same[:end]
            same = same[end:]


def _compare(flows: Sequence[Flow]) -> None:
    bulky = defaultdict(list)
    for flow in flows:
        if flow.size_mb >= _BULK_MB:
            bulky[flow.ends.transport].append(flow)
    broad = {name: _usual(same) for name, same in bulky.items() if _pair_count(same) > 1}
    for same in classes(flows):
        transport, usual = same[0].ends.transport, _usual(same) if len(same) > 1 else None
        # Two directions of one link may both be slow. Other traffic is then the only yardstick.
        if _pair_count(same) == 1 and same[0].size_mb >= _BULK_MB and transport in broad:
            bandwidth_gb_s, spread = broad[transport]
            if usual is None or bandwidth_gb_s > _OTHER_KIND_LEAD * usual[0]:
                usual = bandwidth_gb_s, max(spread, _OTHER_KIND_SPREAD)
        for flow in same:
            flow.usual_gb_s, flow.spread = usual or (None, 0.0)


def _pair_count(flows: Sequence[Flow]) -> int:
    return len({flow.ends.pair for flow in flows})


def _usual(flows: Sequence[Flow]) -> tuple[float, float]:
    """Their bandwidth and its spread, both from the faster half, as the other may all be slow."""
    faster = sorted(flow.bandwidth_gb_s for flow in flows)[len(flows) // 2 :]
    return faster[0], sigma([bandwidth / faster[0] - 1 for bandwidth in faster])

"""Links that are slower than their like: which, at what cost, and the words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from afterrun.core.findings import Finding, counted
from afterrun.core.results import Check
from afterrun.diagnosis import codes
from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.links import Ends, Flow
from afterrun.diagnosis.pricing import Cost, Fault
from afterrun.diagnosis.replay import Repair
from afterrun.diagnosis.robust import Flags, mean, sigmas_needed
from afterrun.diagnosis.summary import number
from afterrun.diagnosis.timings import Place
from afterrun.diagnosis.waits import Trace

_PLAIN_SLOWDOWN = 2.0  # a link this much slower is named even while slack hides it


@dataclass(frozen=True)
class SlowLink:
    """The slow flows between two ranks, in one direction or both."""

    flows: Sequence[Flow]
    delays: Sequence[tuple[Flow, float]]  # how much longer each kind of meeting takes in a step

    @property
    def extra_ms(self) -> float:
        """What it adds to the transfers of its worse direction."""
        return max(
            sum(flow.transit_ms - flow.usual_ms for flow in self.flows if flow.ends == ends)
            for ends in {flow.ends for flow in self.flows}
        )

    @property
    def slowdown(self) -> float:
        return sum(f.transit_ms for f in self.flows) / sum(f.usual_ms for f in self.flows)


def find_slow_links(evidence: Evidence, flows: Sequence[Flow]) -> list[SlowLink]:
    slow: dict[object, list[Flow]] = defaultdict(list)
    pace_ms: dict[object, float] = defaultdict(float)  # of each meeting's slowest sound link
    sigmas = sigmas_needed(len(flows) + 1)
    for flow in flows:
        bar = max(evidence.thresholds.min_link_slowdown, (1 + flow.spread) ** sigmas)
        is_slow = flow.transit_ms >= bar * flow.usual_ms
        if is_slow:
            slow[flow.ends.pair].append(flow)
        key = _meeting_of(flow)
        pace_ms[key] = max(pace_ms[key], flow.usual_ms if is_slow else flow.transit_ms)
    links = []
    for own in slow.values():
        worst = {_meeting_of(flow): flow for flow in sorted(own, key=lambda flow: flow.transit_ms)}
        delays = [(flow, max(flow.transit_ms - pace_ms[key], 0)) for key, flow in worst.items()]
        links.append(SlowLink(own, delays))
    # With no step to measure against, the busiest link's time stands in for it.
    busiest_ms = max((flow.transit_ms for flow in flows), default=0)
    step_ms = evidence.step_ms if evidence.step_ms > 0 else busiest_ms
    floor_ms = step_ms * evidence.thresholds.min_cost_percent / 100
    return [link for link in links if link.extra_ms >= floor_ms]


def _meeting_of(flow: Flow) -> object:
    """Flows that run side by side, so that the slowest sets the pace."""
    return flow.group_key, flow.op_kind, flow.ends.pair if flow.is_p2p else None


def _columns(evidence: Evidence, link: SlowLink) -> list[int]:
    """Of those of its ends that were captured."""
    column_of = evidence.timings.column_of
    return [column_of[rank] for rank in link.flows[0].ends[:2] if rank in column_of]


def delay_at_ends_ms(evidence: Evidence, links: Sequence[SlowLink]) -> dict[int, float]:
    """That of each rank's worst link."""
    worst_last = sorted(links, key=lambda link: link.extra_ms)
    return {column: link.extra_ms for link in worst_last for column in _columns(evidence, link)}


def link_faults(evidence: Evidence, links: Sequence[SlowLink]) -> Iterator[Fault]:
    work_ms = mean(evidence.work_ms)
    slack_ms = np.nan_to_num(np.fmax.reduce(work_ms) - work_ms)
    overlapped_ms = np.nan_to_num(mean(evidence.timings.overlapped_ms))
    for link in links:
        own_ms = sum(delay_ms for _, delay_ms in link.delays)
        # Ranks with less work than the busiest have time to spare, and computation hides transfer.
        hidden_ms = min(
            (slack_ms[c] + overlapped_ms[c] for c in _columns(evidence, link)), default=own_ms
        )
        sure_ms = own_ms - float(hidden_ms)
        yield Fault(own_ms or link.extra_ms, sure_ms, 0.0, partial(_repair, evidence, link))


def _repair(evidence: Evidence, link: SlowLink) -> Repair | None:
    """A shorter transfer ends a meeting sooner, just as if all members had come sooner."""
    columns = _columns(evidence, link)
    if len(columns) < 2 or evidence.is_overlapped:
        return None
    savings = []
    for trace in evidence.waits.traces:
        saved_ms = np.zeros_like(trace.wait_ms)
        for flow, delay_ms in link.delays:
            carried = _meetings_over(trace, flow)
            transfer_ms = np.zeros_like(saved_ms)
            transfer_ms[trace.meeting] = trace.transfer_ms
            if not (total_ms := transfer_ms[carried].sum()):
                return None
            saved_ms += (transfer_ms * carried)[trace.meeting] * min(delay_ms / total_ms, 1)
        operators = np.flatnonzero(saved_ms)
        savings.append((operators, saved_ms[operators]))
    return Repair(columns[0], savings)


def _meetings_over(trace: Trace, flow: Flow) -> Flags:
    """By number, the meetings of the flow's kind in which both of its ends take part."""
    attended = np.zeros((2, len(trace.meeting)), bool)
    in_group = [
        (i, each) for i, each in enumerate(trace.series) if each.group_key == flow.group_key
    ]
    for end, rank in enumerate(flow.ends[:2]):
        is_own = np.zeros(len(trace.series), bool)
        for index, series in in_group:
            # Link matrices shorten some kinds, and file a receive under its send.
            is_kind = series.op_kind.startswith(flow.op_kind) or (end and flow.is_p2p)
            is_own[index] = series.rank == rank and series.is_p2p == flow.is_p2p and is_kind
        attended[end, trace.meeting[is_own[trace.series_of]]] = True
    return np.asarray(attended.all(axis=0))


def is_worth_naming(evidence: Evidence, link: SlowLink, cost: Cost) -> bool:
    return cost.best_ms >= evidence.min_cost_ms or link.slowdown >= _PLAIN_SLOWDOWN


def link_finding(evidence: Evidence, link: SlowLink, cost: Cost) -> Finding:
    directions = {flow.ends for flow in link.flows}
    ends = min(directions, key=lambda each: each.src_rank or 0)
    src, dst = (place_of(evidence, rank) for rank in ends[:2])
    is_mutual = len({each[:2] for each in directions}) > 1
    _, src_position, dst_position = ends.unnamed or (None, None, None)
    sender = f"rank {src}" if src else f"member {src_position} of a group"
    receiver = f"rank {dst}" if dst else f"member {dst_position} of its group"
    where = f"between {sender} and {receiver}" if is_mutual else f"from {sender} to {receiver}"
    size_mb = sum(flow.size_mb for flow in link.flows)
    bandwidth_gb_s = size_mb / sum(flow.transit_ms for flow in link.flows)
    message = (
        f"The {ends.transport} link {where} moves {number(bandwidth_gb_s)} GB/s"
        f"{' both ways' if is_mutual else ''}, where comparable links move "
        f"{number(bandwidth_gb_s * link.slowdown)} GB/s. Its transfers take "
        f"{number(link.extra_ms)} ms a step longer."
    )
    return codes.SLOW_LINK(
        f"{message} {cost.sentence(evidence.step_ms)}" if evidence.step_ms > 0 else message,
        cost_ms=cost.range_ms,
        src_rank=ends.src_rank,
        dst_rank=ends.dst_rank,
        transport=ends.transport,
        both_ways=is_mutual or None,
    )


def place_of(evidence: Evidence, rank: int | None) -> Place | None:
    return None if rank is None else evidence.timings.all_places.get(rank, Place(rank))


def link_check(flows: Sequence[Flow]) -> Check:
    links: set[Ends] = {flow.ends for flow in flows}
    compared = {flow.ends for flow in flows if flow.usual_gb_s}
    if not links:
        return Check("slow links", False, "no link matrix; Ascend records one from level 1")
    if not compared:
        return Check("slow links", False, "no two links carry like traffic; capture more ranks")
    return Check("slow links", True, f"{len(compared):,} of {counted(len(links), 'link')}")

"""The rows that diagnosis leaves in the store."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from statistics import median as middle

import numpy as np
from sqlalchemy import Connection, func, select

from afterrun.core.findings import Finding
from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.links import Ends, Flow, classes
from afterrun.diagnosis.patterns import stage_work_ms
from afterrun.diagnosis.robust import Floats, is_recorded, known, mean, median, standard_error
from afterrun.diagnosis.same_night import known_night
from afterrun.diagnosis.slow_links import place_of
from afterrun.diagnosis.summary import (
    STEP,
    Culprit,
    Figure,
    LinkSummary,
    NightRow,
    OpKindSummary,
    RankSummary,
)
from afterrun.store.tables.diagnosis import night
from afterrun.store.tables.profiles import comm_group


def rank_rows(evidence: Evidence, slow_columns: Collection[int]) -> list[RankSummary]:
    timings, waits = evidence.timings, evidence.waits

    def either(first: Floats, second: Floats) -> Floats:
        return np.where(np.isnan(first), second, first)

    communication_ms = either(mean(timings.exposed_ms), mean(waits.elapse_ms))
    # Operators may overlap, so their waiting is taken as a share of the exposed time.
    share = np.where(np.isnan(evidence.lateness_ms), np.nan, mean(waits.wait_ms))
    share = either(share / mean(waits.elapse_ms), mean(timings.wait_ms) / communication_ms)
    waiting_ms = communication_ms * np.minimum(share, 1)
    figures = np.c_[
        either(mean(timings.duration_ms), mean(waits.span_ms)),
        mean(timings.computing_ms),
        communication_ms,
        communication_ms - waiting_ms,
        waiting_ms,
        mean(timings.free_ms),
        mean(evidence.roles.excess(evidence.work_ms)),
        evidence.lateness_ms,
    ]
    stages = evidence.roles.stage_of.tolist()
    return [
        RankSummary._make((place.rank, stages[column], *map(known, row), column in slow_columns))
        for column, (place, row) in enumerate(zip(timings.places, figures.tolist(), strict=True))
    ]


def link_rows(flows: Sequence[Flow], slow: Collection[Ends]) -> Iterator[LinkSummary]:
    by_link = defaultdict(list)
    for flow in flows:
        by_link[flow.ends].append(flow)
    for ends, own in by_link.items():
        size_mb, transit_ms = sum(f.size_mb for f in own), sum(f.transit_ms for f in own)
        is_compared = any(flow.usual_gb_s for flow in own)
        usual_gb_s = size_mb / sum(flow.usual_ms for flow in own) if is_compared else None
        figures = size_mb, transit_ms, size_mb / transit_ms, usual_gb_s
        yield LinkSummary._make((*ends[:3], *figures, ends in slow))


def op_kind_rows(connection: Connection, evidence: Evidence) -> list[OpKindSummary]:
    query = select(*comm_group.c["group_key", "parallel_name"])
    groups = connection.execute(query.where(comm_group.c.result_id == evidence.timings.result_id))
    names = {group.group_key: group.parallel_name for group in groups}
    totals: dict[tuple[str, str | None], Floats] = defaultdict(lambda: np.zeros(3))
    for (group_key, kind), sums in evidence.waits.kinds.items():
        totals[kind, names.get(group_key)] += sums
    rank_steps = (~np.isnan(evidence.waits.elapse_ms)).sum()
    rows = [OpKindSummary(*key, *(sums / rank_steps).tolist()) for key, sums in totals.items()]
    return sorted(rows, key=lambda row: -row.elapse_ms)


def night_row(
    connection: Connection, run_id: int, evidence: Evidence, flows: Sequence[Flow]
) -> NightRow:
    timings, about = evidence.timings, evidence.timings.profiling
    setup: list[object] = [about.format, about.least_world_size, about.layout]
    if about.layout is None:  # then other ranks may be other stages, or another job altogether
        setup.append([place.rank for place in timings.places])
    if timings.steps == [None]:  # then the step is as long as the capture happened to be
        setup.append(sum(each.op_count for each in evidence.series.get(0, ())))
    digest = known_night(connection, run_id, timings.result_id, about.captured_at) or about.digest
    first_seen = select(func.min(night.c.night_at)).where(night.c.digest == digest)
    recorded = is_recorded(timings.work_ms).sum() + is_recorded(evidence.waits.elapse_ms).sum()
    return NightRow(
        digest,
        about.captured_at
        or connection.scalar(first_seen)
        or datetime.now(UTC).isoformat(timespec="microseconds"),
        None if about.is_filtered else hashlib.sha256(repr(setup).encode()).hexdigest()[:16],
        len(timings.places),
        len(timings.steps),
        known(timings.step_ms),
        int(recorded) + len({flow.ends.src_rank for flow in flows}),
        evidence.thresholds.min_regression_percent,
    )


def figure_rows(evidence: Evidence, flows: Sequence[Flow]) -> Iterator[Figure]:
    timings = evidence.timings
    stages = stage_work_ms(evidence, timings.work_ms)
    # Stages that are inferred from operators would differ with the mode of the analysis.
    if any(place.stage is None for place in timings.places) and len(stages) > 1:
        stages = {}
    times = {STEP: timings.each_step_ms} | {f"work of stage {n}": it for n, it in stages.items()}
    for name, steps_ms in times.items():
        if (value := median(steps_ms)) > 0:
            yield Figure(name, "ms", float(value), standard_error(steps_ms))
    for same in classes(flows):
        if middle(flow.transit_ms for flow in same) >= evidence.min_cost_ms:
            name = f"{same[0].ends.transport} {same[0].op_kind} links"
            gb_s = np.array([flow.bandwidth_gb_s for flow in same])
            size_mb = middle(flow.size_mb for flow in same)
            yield Figure(name, "GB/s", float(median(gb_s)), standard_error(gb_s), size_mb)


def culprit_row(evidence: Evidence, finding: Finding) -> Culprit:
    subject = finding.subject
    ends = subject.get("rank", subject.get("src_rank")), subject.get("dst_rank")
    src, dst = ((place_of(evidence, rank) or (None, None, None))[:3] for rank in ends)
    return Culprit._make((*src, "rank" not in subject, *dst, sum(finding.cost_ms or ()) / 2))

"""From suspects to slow ranks: whether others wait for them, what that costs, and the words."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from afterrun.core.findings import Finding, counted, spans
from afterrun.core.results import Check
from afterrun.diagnosis import codes
from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.gaps import gap_excess
from afterrun.diagnosis.pricing import Cost, Fault
from afterrun.diagnosis.replay import Repair
from afterrun.diagnosis.robust import Floats, mean, median
from afterrun.diagnosis.summary import number
from afterrun.diagnosis.suspects import Suspect, find_suspects, mean_excess_ms, measures

_WAITED_SHARE = 0.3  # of a rank's excess, that its groups must be seen to wait
_PLAIN_EXCESS = 0.05  # of a step: a rank this much slower is named even while slack hides it
_FEWEST_STEPS = 3  # for a verdict with no reservation

_COMPUTING_ADVICE = (
    "Check the device's temperature, clock and errors, and whether the rank gets more data. "
    "If the delay moves with the device, replace it."
)
_IDLE_ADVICE = (
    "Look at the host: data loading, CPU binding, logging, garbage collection and other processes."
)


def suspects_of(evidence: Evidence) -> list[Suspect]:
    """Those of the first measure that shows any."""
    for measure, values_ms in measures(evidence):
        found = find_suspects(evidence, measure, values_ms)
        if found := [suspect for suspect in found if not _is_refuted(evidence, suspect)]:
            return found
    return []


def may_be_a_stage(evidence: Evidence, suspects: Sequence[Suspect]) -> bool:
    """With no groups and no layout, a block of busy ranks looks just like a heavy stage."""
    columns = [suspect.column for suspect in suspects]
    if evidence.roles.is_known or len(columns) < 2:
        return False
    size, count = len(columns), len(evidence.timings.places)
    return columns[-1] - columns[0] == size - 1 and not count % size and not columns[0] % size


def _is_computing(evidence: Evidence, suspect: Suspect) -> bool:
    return mean_excess_ms(suspect, evidence.timings.computing_ms) >= mean(suspect.excess_ms) / 2


def _is_refuted(evidence: Evidence, suspect: Suspect) -> bool:
    """Idle time can be a wait that no operator shows. Then no one waits for the rank in turn."""
    is_unawaited = evidence.lateness_ms[suspect.column] < _WAITED_SHARE * mean(suspect.excess_ms)
    return is_unawaited and evidence.timings.is_whole_job and not _is_computing(evidence, suspect)


def rank_faults(evidence: Evidence, suspects: Sequence[Suspect]) -> Iterator[Fault]:
    if not suspects:
        return
    others_ms = suspects[0].values_ms.copy()
    others_ms[:, [suspect.column for suspect in suspects]] = np.nan
    busiest_ms = np.fmax.reduce(others_ms, axis=1)
    for suspect in suspects:
        own_ms = float(mean(suspect.excess_ms))
        sure_ms = float(mean(suspect.values_ms[:, suspect.column] - busiest_ms))
        if suspect.measure == "lateness":  # which counts one delay at each meeting that it reaches
            own_ms, sure_ms = float(evidence.lateness_ms[suspect.column]), 0.0
        yield Fault(own_ms, sure_ms, suspect.error_ms, partial(_repair, evidence, suspect))


def _repair(evidence: Evidence, suspect: Suspect) -> Repair | None:
    """Take the rank's excess out of its gaps, and leave their ordinary noise in."""
    savings = []
    for trace in evidence.waits.traces:
        gaps, total_ms = (
            gap_excess(trace, suspect.column, suspect.peers),
            suspect.excess_ms[trace.row],
        )
        if gaps is None or math.isnan(total_ms):
            return None
        own = trace.of(suspect.column)
        saved_ms, shown_ms = gaps.excess_ms.copy(), gaps.excess_ms.sum()
        if shown_ms > max(total_ms, 0):  # overlapped operators show one delay again and again
            saved_ms *= total_ms / shown_ms
        elif trace.gap_ms[own.start] == 0 and shown_ms < total_ms / 2:
            saved_ms[0] += total_ms - shown_ms  # it lies before the first operator
        else:
            saved_ms += (total_ms - shown_ms) / len(saved_ms)
        savings.append((np.arange(own.start, own.stop), saved_ms))
    return Repair(suspect.column, savings)


def is_worth_naming(evidence: Evidence, suspect: Suspect, cost: Cost) -> bool:
    if cost.replayed_ms is None:
        return cost.high_ms >= evidence.min_cost_ms
    is_plain = mean(suspect.excess_ms) >= max(
        _PLAIN_EXCESS * evidence.step_ms, evidence.min_cost_ms
    )
    is_real = _is_computing(evidence, suspect) or evidence.lateness_ms[suspect.column] >= mean(
        suspect.excess_ms
    )
    return cost.replayed_ms >= evidence.min_cost_ms or bool(is_plain and is_real)


def rank_finding(evidence: Evidence, suspect: Suspect, cost: Cost, *, is_alone: bool) -> Finding:
    timings, place = evidence.timings, evidence.timings.places[suspect.column]
    peers = "its peer" if len(suspect.peers) == 1 else f"its {len(suspect.peers):,} peers"
    excess_ms, cause, advice = float(mean(suspect.excess_ms)), None, None
    if _is_computing(evidence, suspect):
        more_ms = mean_excess_ms(suspect, timings.computing_ms)
        usual_ms = mean(timings.computing_ms[:, suspect.column]) - more_ms
        by = f"{more_ms / usual_ms:.0%}" if usual_ms > 0 else "much"
        what = f"computes {by} longer than {peers}, {number(more_ms)} ms a step"
        cause, advice = "computing", _COMPUTING_ADVICE
    elif (more_ms := mean_excess_ms(suspect, timings.free_ms)) >= excess_ms / 2:
        what = f"idles on the host side {number(more_ms)} ms a step longer than {peers}"
        cause, advice = "idle", _IDLE_ADVICE
    elif suspect.measure == "lateness":
        what = "comes last to its collectives without having waited for any other rank"
    else:
        what = f"spends {number(excess_ms)} ms a step more outside communication than {peers}"
    sentences = [f"Rank {place} {what}{_repetition(evidence, suspect)}."]
    if (lateness_ms := evidence.lateness_ms[suspect.column]) >= _WAITED_SHARE * excess_ms:
        sentences.append(f"Its groups wait {number(lateness_ms)} ms a step for it.")
    sentences.append(cost.sentence(evidence.step_ms))
    if not is_alone:
        sentences.append("That is its cost alone: the costs of several faults overlap.")
    if not timings.is_whole_job:
        sentences.append("Ranks that were not captured may be as slow.")
    return codes.SLOW_RANK(
        " ".join(sentences),
        advice=advice,
        cost_ms=cost.range_ms,
        rank=place.rank,
        host=place.host,
        device=place.device,
        cause=cause,
    )


def _repetition(evidence: Evidence, suspect: Suspect) -> str:
    seen_ms = suspect.excess_ms[~np.isnan(suspect.excess_ms)]
    if len(seen_ms) > 1:
        return f", in {(seen_ms > 0).sum():,} of {len(seen_ms):,} steps"
    traces = evidence.waits.traces
    gaps = gap_excess(traces[0], suspect.column, suspect.peers) if traces else None
    if gaps and gaps.repeated_ms >= seen_ms[0] / 2:
        before = f"before {gaps.longer_count:,} of {counted(len(gaps.excess_ms), 'operator')}"
        return f", {before} of the only step captured"
    return ", in the only step captured, so it may not recur"


def slow_hosts(evidence: Evidence, named: Sequence[Finding]) -> Iterator[Finding]:
    captured = Counter(place.host for place in evidence.timings.places)
    by_host: dict[str | None, list[int]] = {}
    for finding in named:
        by_host.setdefault(finding.subject.get("host"), []).append(finding.subject["rank"])
    for host, ranks in by_host.items():
        if host and len(ranks) == captured[host] > 1:
            message = f"Every captured rank of {host} is slow: {spans(ranks)}."
            yield codes.SLOW_HOST(message, host=host, ranks=ranks)


def rank_check(evidence: Evidence, has_named: bool) -> Check:
    """What the verdict on ranks covers, or what to capture so that there can be one."""
    name, places = "slow ranks", evidence.timings.places
    values_ms: Floats | None = next((values for _, values in measures(evidence)), None)
    if len(places) == 1 or all(len(it) == 1 for it in evidence.roles.members.values()):
        return Check(name, False, "no two ranks do the same work; capture two or more of a stage")
    if values_ms is None or math.isnan(evidence.step_ms):
        return Check(name, False, "no times to compare; capture step times or operators")
    is_seen = ~np.isnan(values_ms)
    compared = sum(
        count
        for it in evidence.roles.members.values()
        if (count := is_seen[:, it].any(0).sum()) > 1
    )
    step_count = int(is_seen.any(axis=1).sum())
    level_ms = median(evidence.roles.excess(values_ms))
    spread_ms = max(
        np.fmax.reduce(level_ms[it]) - median(level_ms[it], is_low=True)
        for it in evidence.roles.members.values()
        if is_seen[:, it].any()
    )
    percent = 100 * spread_ms / evidence.step_ms
    is_open = percent >= evidence.thresholds.min_excess_percent and step_count < _FEWEST_STEPS
    if is_open and not has_named:
        return Check(
            name,
            False,
            f"ranks differ by up to {percent:.0f}% of a step, which {counted(step_count, 'step')} "
            "cannot tell from noise; capture 5 steps or more",
        )
    about = evidence.timings.profiling
    total = f"{'' if about.world_size else 'at least '}{about.least_world_size:,}"
    return Check(name, True, f"{compared:,} of {total} ranks, {counted(step_count, 'step')}")

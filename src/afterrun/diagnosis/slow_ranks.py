"""From suspects to slow ranks: whether others wait for them, what that costs, and the words."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import partial

import numpy as np

from afterrun.core.findings import Finding, counted, spans
from afterrun.diagnosis import codes
from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.gaps import GapExcess, gap_excess
from afterrun.diagnosis.noise import PLAIN_EXCESS
from afterrun.diagnosis.pricing import Cost, Fault
from afterrun.diagnosis.replay import Repair
from afterrun.diagnosis.robust import median
from afterrun.diagnosis.summary import number
from afterrun.diagnosis.suspects import Suspect, find_suspects, measures

_WAITED_SHARE = 0.3  # of a rank's excess, that its groups must be seen to wait
_LINK_MARGIN = 1.25  # times a slow link's delay, up to which it explains idling

_COMPUTING_ADVICE = (
    "Check the device's temperature, clock and errors, and whether the rank gets more data. "
    "If the delay moves with the device, replace it."
)
_IDLE_ADVICE = (
    "Look at the host: data loading, CPU binding, logging, garbage collection and other processes."
)


def suspects_of(evidence: Evidence, link_delay_ms: Mapping[int, float]) -> list[Suspect]:
    """Those of the first measure that shows any. `link_delay_ms` has the ends of slow links."""
    for measure, values_ms in measures(evidence):
        if measure == "lateness" and link_delay_ms:
            break  # a slow link makes ranks late too
        found = find_suspects(evidence, measure, values_ms)
        # A slow link leaves its ends idle, or else a whole group of ranks that it does not hold up.
        shared_ms = max(link_delay_ms.values(), default=0) * (len(found) > 1)
        delays_ms = [link_delay_ms.get(suspect.column, shared_ms) for suspect in found]
        pairs = zip(found, delays_ms, strict=True)
        if upheld := [it for it, delay_ms in pairs if not _is_refuted(evidence, it, delay_ms)]:
            return upheld
    return []


def _is_computing(evidence: Evidence, suspect: Suspect) -> bool:
    return suspect.level_by_ms(evidence.timings.computing_ms) >= suspect.level_ms / 2


def _is_refuted(evidence: Evidence, suspect: Suspect, link_delay_ms: float) -> bool:
    """Idle time can be a wait that no operator shows: for a slow link, or for another rank."""
    if _is_computing(evidence, suspect):
        return False
    excess_ms = suspect.level_ms
    if excess_ms <= _LINK_MARGIN * link_delay_ms:
        return True
    # No one waits in turn for a rank that was only waiting.
    is_unawaited = evidence.lateness_ms[suspect.column] < _WAITED_SHARE * excess_ms
    return bool(is_unawaited and evidence.timings.is_whole_job)


def rank_faults(evidence: Evidence, suspects: Sequence[Suspect]) -> Iterator[Fault]:
    if not suspects:
        return
    others_ms = suspects[0].values_ms.copy()
    others_ms[:, [suspect.column for suspect in suspects]] = np.nan
    busiest_ms = np.fmax.reduce(others_ms, axis=1)
    for suspect in suspects:
        own_ms = suspect.level_ms
        sure_ms = float(median(suspect.values_ms[:, suspect.column] - busiest_ms))
        if (
            len(evidence.roles.members) > 1
            and evidence.series
            and not _recurring(evidence, suspect)
        ):
            sure_ms = 0.0  # a delay in one spot may fall into a pipeline's bubble
        if suspect.measure == "lateness":  # which counts one delay at each meeting that it reaches
            own_ms, sure_ms = float(evidence.lateness_ms[suspect.column]), 0.0
        yield Fault(own_ms, sure_ms, suspect.error_ms, partial(_repair, evidence, suspect))


def _recurring(evidence: Evidence, suspect: Suspect) -> GapExcess | None:
    """Its gaps, if its excess is spread over them."""
    traces = evidence.waits.traces
    gaps = gap_excess(traces[0], suspect.column, suspect.peers) if traces else None
    return gaps if gaps and gaps.repeated_ms >= suspect.level_ms / 2 else None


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


def worth_naming(
    evidence: Evidence, suspects: Sequence[Suspect], costs: Sequence[Cost]
) -> list[tuple[Suspect, Cost]]:
    """The ranks of a slow host are named together, even if one alone would cost little."""
    priced = list(zip(suspects, costs, strict=True))
    suspected = {suspect.column for suspect in suspects}
    named = {
        suspect.column for suspect, cost in priced if _is_worth_naming(evidence, suspect, cost)
    }
    for own in evidence.timings.columns_by_host.values():
        if suspected.issuperset(own) and named.intersection(own):
            named.update(own)
    return [(suspect, cost) for suspect, cost in priced if suspect.column in named]


def _is_worth_naming(evidence: Evidence, suspect: Suspect, cost: Cost) -> bool:
    if cost.best_ms >= evidence.min_cost_ms:
        return True
    excess_ms = suspect.level_ms
    # A rank that is plainly slower is named even while slack hides it.
    is_plain = excess_ms >= max(PLAIN_EXCESS * evidence.step_ms, evidence.min_cost_ms)
    is_awaited = evidence.lateness_ms[suspect.column] >= 2 * _WAITED_SHARE * excess_ms
    return is_plain and bool(is_awaited or _is_computing(evidence, suspect))


def rank_finding(evidence: Evidence, suspect: Suspect, cost: Cost, *, is_alone: bool) -> Finding:
    timings, place = evidence.timings, evidence.timings.places[suspect.column]
    peers = "its peer" if len(suspect.peers) == 1 else f"its {len(suspect.peers):,} peers"
    excess_ms, cause, advice = suspect.level_ms, None, None
    if _is_computing(evidence, suspect):
        more_ms = suspect.level_by_ms(timings.computing_ms)
        usual_ms = median(timings.computing_ms[:, suspect.column]) - more_ms
        by = f"{more_ms / usual_ms:.0%}" if usual_ms > 0 else "much"
        what = f"computes {by} longer than {peers}, {number(more_ms)} ms a step"
        cause, advice = "computing", _COMPUTING_ADVICE
    elif (more_ms := suspect.level_by_ms(timings.free_ms)) >= excess_ms / 2:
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
    if gaps := _recurring(evidence, suspect):
        before = f"before {gaps.longer_count:,} of {counted(len(gaps.excess_ms), 'operator')}"
        return f", {before} of the only step compared"
    return ", in the only step compared, so it may not recur"


def slow_hosts(evidence: Evidence, slow_columns: Set[int]) -> Iterator[Finding]:
    for host, columns in evidence.timings.columns_by_host.items():
        if len(columns) > 1 and slow_columns >= set(columns):
            ranks = [evidence.timings.places[column].rank for column in columns]
            message = f"Every captured rank of {host} is slow: {spans(ranks)}."
            yield codes.SLOW_HOST(message, host=host, ranks=ranks)

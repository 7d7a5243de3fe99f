"""How far the verdict on ranks goes, and where the data cannot exclude an innocent cause."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afterrun.core.findings import Finding, counted, named, spans
from afterrun.core.results import Check
from afterrun.diagnosis import codes
from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.noise import Trial
from afterrun.diagnosis.robust import FEWEST_STEPS, is_recorded, mean, median, sigmas_needed
from afterrun.diagnosis.summary import number
from afterrun.diagnosis.suspects import Suspect, measures


class Doubt(NamedTuple):
    finding: Finding
    note: str  # why slow ranks count as not checked


def doubt_about(evidence: Evidence, suspects: Sequence[Suspect]) -> Doubt | None:
    """Ranks that are busier together may be a heavy stage, or may share a heavy batch."""
    if len(suspects) < 2:
        return None
    columns = [suspect.column for suspect in suspects]
    ranks = [evidence.timings.places[column].rank for column in columns]
    excess_ms = max(suspect.level_ms for suspect in suspects)
    fact = f"Ranks {spans(ranks)} work up to {number(excess_ms)} ms a step longer than the others."
    if _may_be_a_stage(evidence, columns):
        finding = codes.STAGE_IMBALANCE(
            f"{fact} They may be a heavy pipeline stage or slow hardware: the captures hold no "
            "groups and no layout to tell.",
            advice="Capture communication too (level 1 on Ascend), or the job's parallel sizes.",
            ranks=ranks,
        )
        return Doubt(finding, "the pipeline stages are not known")
    if _may_be_a_batch(evidence, suspects):
        finding = codes.UNEVEN_LOAD(
            f"{fact} They share their data, so a heavy batch is the likely cause.",
            advice="Capture more steps, to see whether the delay stays with these ranks.",
            ranks=ranks,
        )
        return Doubt(finding, "these steps cannot tell slow ranks from a heavy batch")
    return None


def rank_checks(
    evidence: Evidence, slow_columns: Sequence[int], doubt: Doubt | None
) -> list[Check]:
    """What the verdict on ranks covers, or what to capture so that there can be one."""
    name, stages = "slow ranks", evidence.roles.members.values()
    if doubt:
        return [Check(name, False, doubt.note)]
    if all(len(members) == 1 for members in stages):
        return [Check(name, False, "no two ranks do the same work; capture two or more of a stage")]
    values_ms = next((values_ms for _, values_ms in measures(evidence)), None)
    if values_ms is None or math.isnan(evidence.step_ms):
        return [Check(name, False, "no times to compare; capture step times or operators")]

    is_slow = np.zeros(values_ms.shape[1], bool)
    is_slow[list(slow_columns)] = True
    trial = Trial(evidence, values_ms, is_slow, is_computing=False)
    steps, is_seen = counted(trial.step_count, "step"), is_recorded(values_ms)
    levels_ms = [trial.level_ms[members] for members in stages]
    spread_ms = np.fmax.reduce([np.fmax.reduce(it) - median(it, is_low=True) for it in levels_ms])
    if spread_ms >= evidence.min_excess_ms and trial.step_count < FEWEST_STEPS and not slow_columns:
        note = (
            f"ranks differ by up to {spread_ms / evidence.step_ms:.0%} of a step, which {steps} "
            "cannot tell from noise; capture 5 steps or more"
        )
        return [Check(name, False, note)]
    is_judged = is_seen.copy()
    for members in stages:
        is_judged[members] &= is_seen[members].sum() > 1
    about = evidence.timings.profiling
    total = f"{'' if about.world_size else 'at least '}{about.least_world_size:,}"
    note = f"{is_judged.sum():,} of {total} ranks, {steps}"
    if (hidden_ms := trial.least_bar_ms()) > evidence.min_excess_ms:
        note += f"; noise would hide a delay under {hidden_ms / evidence.step_ms:.0%} of a step"
    checks = [Check(name, True, note)]
    for left_out, why in ((~is_seen, "no times"), (is_seen & ~is_judged, "no peer")):
        if ranks := [evidence.timings.places[c].rank for c in np.flatnonzero(left_out).tolist()]:
            checks.append(Check(f"the speed of {named('rank', ranks)}", False, why))
    return checks


def _may_be_a_stage(evidence: Evidence, columns: Sequence[int]) -> bool:
    """With no groups and no layout, a block of busy ranks looks just like a heavy stage."""
    size, count = len(columns), len(evidence.timings.places)
    is_block = columns[-1] - columns[0] == size - 1 and not count % size and not columns[0] % size
    return is_block and not evidence.roles.is_known


def _may_be_a_batch(evidence: Evidence, suspects: Sequence[Suspect]) -> bool:
    """A replica's ranks share their luck with the data, so together they are one draw a step."""
    columns = {suspect.column for suspect in suspects}
    stage_count = len(set(evidence.roles.stage_of[list(columns)].tolist()))
    if stage_count < len(evidence.roles.members):
        return False  # a batch passes through every stage
    steps_ms = mean(np.array([suspect.excess_ms for suspect in suspects]))
    steps_ms = steps_ms[~np.isnan(steps_ms)]
    error_ms = float(steps_ms.std(ddof=1)) / math.sqrt(len(steps_ms)) if len(steps_ms) > 1 else None
    groups = _batch_groups(evidence)
    are_groups = _is_made_of(columns, groups)
    is_replica = are_groups or _is_one_pipeline_of_few(evidence, suspects)
    if is_replica and stage_count > 1 and len(steps_ms) < FEWEST_STEPS:
        return True  # slow hardware does not follow a replica from stage to stage
    if error_ms is not None and steps_ms.mean() >= sigmas_needed(1, len(steps_ms) - 1) * error_ms:
        return False
    if not are_groups:
        return stage_count > 2 and error_ms is None
    is_moving_together = error_ms is not None and error_ms > 2 * suspects[0].error_ms
    return is_moving_together or stage_count > 1 or not _are_odd_hosts(evidence, suspects, groups)


def _is_one_pipeline_of_few(evidence: Evidence, suspects: Sequence[Suspect]) -> bool:
    """Whether they have one place in their stages, with too few peers to show how batches vary."""
    members, stage_of = evidence.roles.members, evidence.roles.stage_of
    places = {int(np.searchsorted(members[stage_of[it.column]], it.column)) for it in suspects}
    return len(places) == 1 and all(len(it.peers) <= 2 for it in suspects)


def _are_odd_hosts(
    evidence: Evidence, suspects: Sequence[Suspect], groups: Sequence[set[int]]
) -> bool:
    """Whether they fill hosts that stand out from the others, each replica taken as one draw."""
    columns, levels_ms = {suspect.column for suspect in suspects}, median(suspects[0].values_ms)
    hosts = [set(own) for own in evidence.timings.columns_by_host.values()]
    if sum(len(own) for own in hosts if own <= columns) < len(columns):
        return False
    if columns in groups and columns not in hosts:
        return False  # one heavy batch is likelier than several slow hosts
    sides_ms = [
        np.array([median(levels_ms[list(own)]) for own in groups if is_on_side(own)])
        for is_on_side in (columns.issuperset, columns.isdisjoint)
    ]
    swings_ms = np.concatenate([side_ms - mean(side_ms) for side_ms in sides_ms])
    if (freedom := len(swings_ms) - 2) < 1:
        return True
    sigma_ms = math.sqrt(np.nansum(swings_ms**2) / freedom)
    bar_ms = sigmas_needed(len(hosts), freedom) * sigma_ms
    return min(suspect.level_ms for suspect in suspects) >= bar_ms


def _batch_groups(evidence: Evidence) -> list[set[int]]:
    """The ranks that split one batch between them, which are those that meet most often."""
    members, counts = defaultdict(set), defaultdict[int, Counter[str | None]](Counter)
    for series in next(iter(evidence.series.values()), ()):
        if not series.is_p2p:
            members[series.group_key].add(series.column)
            counts[series.column][series.group_key] += series.op_count
    return [members[key] for key in {own.most_common(1)[0][0] for own in counts.values()}]


def _is_made_of(columns: set[int], groups: Sequence[set[int]]) -> bool:
    touched = [group for group in groups if group & columns]
    return bool(touched) and all(group <= columns for group in touched)

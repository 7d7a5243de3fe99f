"""The legacy stage: find the profile, plan its conversion, and publish the result in one step."""

import os
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from afterrun.core.errors import AfterrunError
from afterrun.core.findings import counted, spans, worst_first
from afterrun.core.pool import Lost, Pool
from afterrun.core.results import Check, StageResult
from afterrun.core.scratch import scratch_folder
from afterrun.legacy.copying import Unit, write_unit
from afterrun.legacy.inputs import CLUSTER, PROFILER, LegacyInputs, find_legacy
from afterrun.legacy.manifest import require_replaceable, write_manifest
from afterrun.legacy.names import RANK_INFO
from afterrun.legacy.planning import Copy, Plan, plan

__all__ = ["LegacyInputs", "Plan", "convert", "find_legacy", "plan"]

_FILES_PER_UNIT = 500


def convert(plan: Plan, destination: Path, pool: Pool, *, any_source: bool = False) -> StageResult:
    """Write `destination/profiler`, with the manifest in it.

    An earlier, unchanged conversion of the same folder is replaced. With `any_source`, which is for
    a work folder of our own, so is that of another folder. Anything else there is an error.
    """
    destination = Path(os.path.realpath(destination))
    target = destination / PROFILER
    if destination.is_relative_to((plan.root / CLUSTER).resolve()):
        raise AfterrunError(f"{destination} lies within the source. Choose another destination.")
    try:
        require_replaceable(target, None if any_source else plan)
        with scratch_folder(destination) as scratch:
            result = _build(plan, scratch / PROFILER, pool)
            if target.exists():
                target.rename(scratch / "earlier")
            (scratch / PROFILER).rename(target)
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        advice = "Check the destination's path, its permissions and its free space."
        raise AfterrunError(f"Cannot write {target}: {cause}. {advice}") from error
    return result


def _build(plan: Plan, draft: Path, pool: Pool) -> StageResult:
    draft.mkdir()
    parts = list(_parts(plan))
    units = [Unit(str(plan.root), str(draft), plan.rank_count, [c[:] for c in p]) for p in parts]
    findings, done = list(plan.findings), []
    for part, outcome in zip(parts, pool.stream(write_unit, units, "Converting"), strict=True):
        if isinstance(outcome, Lost):
            ranks = sorted({copy.rank for copy in part})
            for name in (*(copy.target for copy in part), *map(RANK_INFO.format, ranks)):
                (draft / name).unlink(missing_ok=True)
            findings.append(outcome.finding(f"Converting ranks {spans(ranks)}", ranks=ranks))
        else:
            findings += outcome.findings
            done.append(outcome)
    findings = worst_first(findings)
    if not (rank_count := sum(written.rank_count for written in done)):
        raise AfterrunError(f"No file could be converted. {findings[0].message}")
    write_manifest(draft, plan, (written.lines for written in done), findings)
    files = counted(sum(written.file_count for written in done), "file")
    note = f"{files} for {rank_count:,} of {counted(plan.rank_count, 'rank')}"
    return StageResult(findings, [Check("legacy conversion", True, note)])


def _parts(plan: Plan) -> Iterator[list[Copy]]:
    """The copies in parts of whole ranks."""
    part: list[Copy] = []
    rank_of = attrgetter("rank")
    for _, copies in groupby(sorted(plan.copies, key=rank_of), rank_of):
        if len(part) >= _FILES_PER_UNIT:
            yield part
            part = []
        part += copies
    yield part

"""One run in progress, and the steps of it that commands and flows share."""

import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from afterrun.core.codes import NOT_CHECKED
from afterrun.core.errors import AfterrunError, UnreadableFileError
from afterrun.core.findings import Finding
from afterrun.core.pool import Pool, open_pool
from afterrun.core.results import Check, StageResult
from afterrun.core.scratch import scratch_folder
from afterrun.core.tree import scan
from afterrun.jobs.job import Job, with_launch
from afterrun.jobs.resources import Resources
from afterrun.store.location import converted_folder, work_folder

if TYPE_CHECKING:
    from afterrun.profiles.inputs import ProfileInputs, Roster
    from afterrun.profiles.stage import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """What became of one stage. With no `result`, the one in the store still holds."""

    stage: str
    digest: str
    result: StageResult | None = None
    obstacle: AfterrunError | None = None  # why the result holds nothing but an excuse


@dataclass(frozen=True)
class Conversion:
    """What the profile stage must know of the legacy tree that its input was made from."""

    originals: Mapping[str, str]  # path of a converted file -> the user's own
    is_reusable: bool

    def applied_to(self, result: StageResult) -> StageResult:
        findings = [self._of_original(finding) for finding in result.findings]
        return replace(result, findings=findings, is_provisional=not self.is_reusable)

    def _of_original(self, finding: Finding) -> Finding:
        if (copy := finding.subject.get("path", "")) not in self.originals:
            return finding
        message = finding.message.replace(copy, self.originals[copy])
        return replace(
            finding, message=message, subject={**finding.subject, "path": self.originals[copy]}
        )


class Work:
    """A job with its workers and scratch folder. Not a dataclass, which Prefect would walk."""

    def __init__(self, job: Job, resources: Resources, pool: Pool, scratch: Path) -> None:
        self.job, self.resources, self.pool, self._scratch = job, resources, pool, scratch
        self.profiles: ProfileInputs | None = job.profiles  # grows by what is converted
        self.conversion: Conversion | None = None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def outcome(self, stage: str, result: StageResult) -> Outcome:
        if stage == "profiles" and self.conversion:
            result = self.conversion.applied_to(result)
        return Outcome(stage, self.job.stage_prints[stage].digest, result)

    def kept(self, stage: str, job: Job | None = None) -> Outcome | None:
        """The stage's result, if the store has it from the same input."""
        from afterrun.jobs.record import is_stored

        digest = (job or self.job).stage_prints[stage].digest
        is_kept = not self.resources.force and is_stored(self.resources.store, digest)
        log.info("%s: %s", stage, "unchanged, so its result is kept" if is_kept else "to be done")
        return Outcome(stage, digest) if is_kept else None

    def excused(self, stage: str, obstacle: AfterrunError) -> Outcome:
        """A stage that cannot start does not stop the job's other stages."""
        if isinstance(obstacle, UnreadableFileError):
            finding = obstacle.finding()
        else:
            finding = NOT_CHECKED(str(obstacle), advice="Mend that, then run again.", stage=stage)
        result = StageResult([finding], [Check(stage, False, "it could not be started")])
        # Under a fingerprint of its own, so that it is never kept as the stage's result.
        return Outcome(stage, f"{self.job.stage_prints[stage].digest}-excused", result, obstacle)


@contextmanager
def open_work(job: Job, resources: Resources) -> Iterator[Work]:
    job.state  # noqa: B018  (taken before anything is read, so that a later change is seen later)
    graph = job.graph
    elsewhere = (graph.dataset, graph.assignment) if graph else ()
    shared = [path for path in (job.folder, *elsewhere) if path and os.path.exists(path)]
    with (
        scratch_folder(work_folder(resources.store)) as scratch,
        open_pool(resources.workers, resources.dask, (*shared, scratch)) as pool,
    ):
        yield Work(job, resources, pool, scratch)


def convert_legacy(work: Work) -> Outcome:
    """Into our own work folder, from where it is read like any other profile."""
    from afterrun.legacy import stage
    from afterrun.profiles.formats import find_sources

    assert work.job.legacy
    assert work.job.profiles
    if work.kept("profiles") and (kept := work.kept("legacy")):
        return kept
    try:
        plan = stage.plan(work.job.legacy)
    except AfterrunError as error:
        return work.excused("legacy", error)
    destination = converted_folder(work.resources.store, work.job.folder)
    result = stage.convert(plan, destination, work.pool, any_source=True)
    converted = find_sources(scan(destination)) if destination.is_dir() else []
    work.profiles = replace(work.job.profiles, sources=(*work.job.profiles.sources, *converted))
    originals = {str(destination / "profiler" / copy.target): copy.source for copy in plan.copies}
    work.conversion = Conversion(originals, result.is_reusable)
    return work.outcome("legacy", result)


def pick_captures(work: Work) -> "Roster":
    from afterrun.profiles.inputs import take_roster

    assert work.profiles
    return take_roster(work.profiles)


def plan_reading(work: Work, roster: "Roster") -> "Plan | Outcome":
    from afterrun.profiles import stage

    assert work.profiles
    try:
        return stage.plan(work.profiles, roster, work.new_folder(), work.pool.workers)
    except AfterrunError as error:
        return work.excused("profiles", error)


def check_launch(work: Work, roster: "Roster | None") -> Outcome | None:
    """With the variables that the chosen captures recorded; the older ones' are not this run's."""
    from afterrun.launch import stage

    job = with_launch(work.job, roster.variable_files) if roster else work.job
    if job.launch is None:
        return None
    digest = job.stage_prints["launch"].digest
    return work.kept("launch", job) or Outcome("launch", digest, stage.check_launch(job.launch))

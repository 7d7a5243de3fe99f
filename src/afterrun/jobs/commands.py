"""One stage of a job at a time, with no Prefect: what the commands and the Python API run.

Each starts its workers first and imports the store second, so that the two overlap.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from afterrun.core.errors import AfterrunError
from afterrun.core.findings import Finding
from afterrun.core.results import StageResult
from afterrun.core.scope import Scope
from afterrun.core.tree import scan
from afterrun.jobs.job import (
    Job,
    job_at,
    nothing_found,
    open_job,
    with_graph,
    with_launch,
    with_profiles,
)
from afterrun.jobs.workspace import Resources, open_workspace
from afterrun.store.location import converted_folder

if TYPE_CHECKING:
    from afterrun.profiles.inputs import ProfileInputs, Selection
    from afterrun.profiles.stage import CaptureRow
    from afterrun.store.runs import Run


def profiled_job(
    folder: Path, name: str = "", selection: "Selection | None" = None, scope: Scope | None = None
) -> "tuple[Job, ProfileInputs]":
    """A job with its profiles alone; of the launch, only the rank table is used."""
    job = with_profiles(with_launch(open_job(folder, name, scope)), selection)
    if job.profiles is None:
        raise nothing_found(job)
    return replace(job, launch=None), job.profiles


def survey(folder: Path) -> "tuple[list[CaptureRow], list[Finding]]":
    """The verdict on each capture, from names and metadata alone."""
    from afterrun.profiles import inputs as profiles
    from afterrun.profiles.stage import capture_rows

    job, inputs = profiled_job(folder)
    if not inputs.sources:
        raise AfterrunError(
            f"{folder} is a legacy tree. `afterrun convert --dry-run` shows its ranks."
        )
    roster = profiles.take_roster(inputs)
    missing = profiles.missing_ranks(roster, profiles.least_world_size(roster))
    return capture_rows(roster), [*job.findings, *profiles.roster_findings(roster), *missing]


def analyze(
    folder: Path, resources: Resources, name: str = "", selection: "Selection | None" = None
) -> "Run":
    from afterrun.jobs import conversion
    from afterrun.profiles import stage
    from afterrun.profiles.batch import read_batch, salvage
    from afterrun.profiles.inputs import take_roster

    job, inputs = profiled_job(folder, name, selection)
    finishers: dict[str, Callable[[], StageResult]] = {}
    with open_workspace(resources, job.folder) as space:
        if job.legacy:
            destination = converted_folder(resources.store, job.folder)
            converted = conversion.convert(job.legacy, destination, space.pool)
            finishers["legacy"] = lambda: converted
            inputs = conversion.with_converted(inputs, destination)
        plan = stage.plan(inputs, take_roster(inputs), space.scratch, space.pool.workers)
        outcomes = space.pool.stream(read_batch, plan.units, "Reading ranks")

        def finish() -> StageResult:
            pairs = zip(plan.units, outcomes, strict=True)
            return stage.combine(plan, [read for it in pairs for read in salvage(*it, space.pool)])

        return _store(job, resources, finishers | {"profiles": finish}, space.pool.close)


def verify(
    partitions: Path,
    resources: Resources,
    dataset: Path | None = None,
    assignment: Path | None = None,
    name: str = "",
    *,
    load_with_dgl: bool = False,
) -> "Run":
    from afterrun.partitions import stage

    tree = scan(partitions.parent if partitions.is_file() else partitions)
    job = replace(job_at(tree.root, name), tree=tree)
    job = with_graph(job, partitions, dataset, assignment, load_with_dgl=load_with_dgl)
    assert job.graph  # a named path that holds no graph has been refused
    with open_workspace(resources, job.folder) as space:
        plan = stage.plan(job.graph, space.scratch, space.pool)
        verdicts = space.pool.stream(stage.verify_partition, plan.units, "Verifying partitions")
        finishers = {"partitions": lambda: stage.combine(plan, list(verdicts))}
        return _store(job, resources, finishers, space.pool.close)


def check_env(
    env_file: Path | None, rank_table: Path | None, resources: Resources, name: str = ""
) -> "Run":
    from afterrun.launch.stage import check_launch, named_launch

    inputs = named_launch(env_file, rank_table)
    named = env_file or rank_table
    job = replace(job_at(named.parent if named else Path.cwd(), name), launch=inputs)
    # It is quick, and looks at things outside its files, so it is never taken from the store.
    return _store(job, replace(resources, force=True), {"launch": lambda: check_launch(inputs)})


def _store(
    job: Job,
    resources: Resources,
    finishers: Mapping[str, Callable[[], StageResult]],
    release_workers: Callable[[], None] = lambda: None,
) -> "Run":
    """Finish the stages whose results the store lacks, and record the run."""
    from afterrun.jobs.record import Outcome, record, stored_digests

    digests = {stage: job.stage_prints[stage].digest for stage in finishers}
    kept = set() if resources.force else stored_digests(resources.store, digests.values())
    outcomes = [
        Outcome(stage, digest, None if digest in kept else finishers[stage]())
        for stage, digest in digests.items()
    ]
    release_workers()
    return record(resources.store, job, outcomes)

"""One stage of a job at a time, with no Prefect: what the commands and the Python API run.

Each starts its workers before it asks the store whether their work is needed. Importing the
store takes a good part of a command's time, and so overlaps with theirs.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from afterrun.core.errors import AfterrunError
from afterrun.core.findings import Finding, some
from afterrun.core.pool import open_pool
from afterrun.core.scope import Scope
from afterrun.core.tree import scan
from afterrun.jobs import work as steps
from afterrun.jobs.job import job_at, open_job
from afterrun.jobs.one_stage import graph_only, profiles_only
from afterrun.jobs.resources import Resources
from afterrun.jobs.work import Outcome, Work, open_work

if TYPE_CHECKING:
    from afterrun.legacy.stage import Plan
    from afterrun.profiles.inputs import Roster, Selection
    from afterrun.profiles.stage import CaptureRow
    from afterrun.store.runs import Run


def survey(folder: Path) -> "tuple[list[CaptureRow], list[Finding]]":
    """The verdict on each capture, from names and metadata alone."""
    from afterrun.profiles import inputs
    from afterrun.profiles.stage import capture_rows

    job = profiles_only(open_job(folder))
    if not (job.profiles and job.profiles.sources):
        raise AfterrunError(
            f"{folder} is a legacy tree. `afterrun convert --dry-run` has its ranks."
        )
    roster = inputs.take_roster(job.profiles)
    missing = inputs.missing_ranks(roster, inputs.least_world_size(roster))
    return capture_rows(roster), [*job.findings, *inputs.roster_findings(roster), *missing]


def analyze(
    folder: Path, resources: Resources, name: str = "", selection: "Selection | None" = None
) -> "Run":
    with open_work(profiles_only(open_job(folder, name), selection), resources) as work:
        return _record(work, *read_profiles(work)[0])


def read_profiles(work: Work) -> "tuple[list[Outcome], Roster]":
    from afterrun.profiles.batch import read_batch, salvage
    from afterrun.profiles.stage import combine

    outcomes = [steps.convert_legacy(work)] if work.job.legacy else []
    roster = steps.pick_captures(work)
    plan = steps.plan_reading(work, roster)
    if isinstance(plan, Outcome):
        return [*outcomes, work.kept("profiles") or plan], roster
    done = zip(plan.units, work.pool.stream(read_batch, plan.units, "Reading ranks"), strict=True)
    reads = (salvage(unit, outcome, work.pool) for unit, outcome in done)
    profiles = work.kept("profiles") or work.outcome("profiles", combine(plan, list(reads)))
    return [*outcomes, profiles], roster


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

    job = open_job(partitions.parent if partitions.is_file() else partitions, name)
    job = graph_only(job, partitions, dataset, assignment, load_with_dgl=load_with_dgl)
    assert job.graph
    if len(job.graph.configs) > 1:
        raise AfterrunError(
            f"There are several configs: {some(job.graph.configs)}. Name one of them."
        )
    with open_work(job, resources) as work:
        plan = stage.plan(job.graph, work.new_folder(), work.pool)
        verdicts = work.pool.stream(stage.verify_partition, plan.units, "Verifying partitions")
        kept = work.kept("partitions")
        return _record(
            work, kept or work.outcome("partitions", stage.combine(plan, list(verdicts)))
        )


def check_env(
    env_file: Path | None, rank_table: Path | None, resources: Resources, name: str = ""
) -> "Run":
    """Never taken from the store: it is quick, and looks at more than its files."""
    from afterrun.jobs.record import record
    from afterrun.launch.stage import check_launch, named_launch

    inputs = named_launch(env_file, rank_table)
    named = env_file or rank_table
    job = replace(job_at(named.parent if named else Path.cwd(), name), launch=inputs)
    outcome = Outcome("launch", job.stage_prints["launch"].digest, check_launch(inputs))
    return record(resources.store, job, [outcome])


def plan_conversion(source: Path, rank_table: Path | None, scope: Scope | None = None) -> "Plan":
    from afterrun.legacy import stage

    inputs = stage.find_legacy(scan(source, scope), rank_table=rank_table and rank_table.absolute())
    if inputs is None:
        raise AfterrunError(f"Nothing to convert: there is no cluster_profiler/ in {source}.")
    return stage.plan(inputs)


def convert(plan: "Plan", destination: Path, resources: Resources) -> Sequence[Finding]:
    from afterrun.legacy import stage

    with open_pool(resources.workers, resources.dask, (plan.root,)) as pool:
        return stage.convert(plan, destination.absolute(), pool).findings


def _record(work: Work, *outcomes: Outcome) -> "Run":
    from afterrun.jobs.record import record

    work.pool.close()
    return record(work.resources.store, work.job, outcomes)

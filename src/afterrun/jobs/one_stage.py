"""A job with the input of just one stage."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from afterrun.core.errors import AfterrunError
from afterrun.jobs.job import Job, nothing_found, with_graph, with_launch, with_profiles

if TYPE_CHECKING:
    from afterrun.profiles.inputs import Selection


def profiles_only(job: Job, selection: "Selection | None" = None) -> Job:
    """Of the launch, only the rank table is used, to know the ranks and their hosts."""
    job = with_profiles(with_launch(job), selection)
    if job.profiles is None:
        raise nothing_found(job)
    return replace(job, launch=None)


def graph_only(
    job: Job,
    partitions: Path | None,
    dataset: Path | None,
    assignment: Path | None,
    *,
    load_with_dgl: bool,
) -> Job:
    job = with_graph(job, partitions, dataset, assignment, load_with_dgl=load_with_dgl)
    if job.graph is None:
        raise AfterrunError(f"Nothing to verify: there is no DGL partition config in {job.folder}.")
    return job


def launch_only(job: Job) -> Job:
    job = with_launch(job)
    if job.launch is None:
        raise AfterrunError(f"Nothing to check: {job.folder} has no *.env, env.txt or rank table.")
    return job

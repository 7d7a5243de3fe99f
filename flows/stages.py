"""A flow for each stage, to run by hand."""

from pathlib import Path
from typing import Any

from prefect import State

from afterrun.flows.branches import pipeline, run_job, verdict
from afterrun.flows.parameters import (
    DEFAULT_OPTIONS,
    NO_OUTPUT,
    AbsolutePath,
    Folder,
    Options,
    Output,
    as_path,
)
from afterrun.jobs.job import open_job
from afterrun.jobs.one_stage import graph_only, launch_only, profiles_only
from afterrun.profiles.inputs import Selection
from afterrun.profiles.model import Mode
from afterrun.tasks import announce, stages


@pipeline("afterrun-analyze", named_after="job_dir")
def analyze(
    job_dir: Folder,
    name: str = "",
    mode: Mode = "all",
    output: Output = NO_OUTPUT,
    options: Options = DEFAULT_OPTIONS,
) -> State[Any]:
    """Load a job's profiles, and say what slowed it.

    Args:
        job_dir: The folder in which to look for captures, as an absolute path.
        name: Joins folders of one owner into one history. Empty: from afterrun.toml, or none.
        mode: Which communication data to load.
    """
    job = profiles_only(open_job(as_path(job_dir), name, options.scope(job_dir)), Selection(mode))
    return run_job(job, options, output)


@pipeline("afterrun-verify", named_after="job_dir")
def verify(
    job_dir: Folder,
    dataset: AbsolutePath = "",
    assignment: AbsolutePath = "",
    load_with_dgl: bool = False,
    options: Options = DEFAULT_OPTIONS,
) -> State[Any]:
    """Check a job's DGL partitions.

    Args:
        job_dir: The folder in which to look for partitions, as an absolute path.
        dataset: The chunked dataset's folder. Empty: dataset/ beside the partitions.
        assignment: The assignment's folder. Empty: assignment/ beside the partitions.
        load_with_dgl: Also load each partition with DGL itself. Needs the dgl extra.
    """
    job = open_job(as_path(job_dir), scope=options.scope(job_dir, dataset, assignment))
    job = graph_only(job, None, _path(dataset), _path(assignment), load_with_dgl=load_with_dgl)
    return run_job(job, options)


@pipeline("afterrun-check-env", named_after="job_dir")
def check_env(job_dir: Folder, options: Options = DEFAULT_OPTIONS) -> State[Any]:
    """Check a job's saved launch environment and its rank table.

    Args:
        job_dir: The folder in which to look for them, as an absolute path.
    """
    job = launch_only(open_job(as_path(job_dir), scope=options.scope(job_dir)))
    return run_job(job, options)


@pipeline("afterrun-convert", named_after="src_dir")
def convert(
    src_dir: Folder,
    dst_dir: Folder,
    rank_table: AbsolutePath = "",
    options: Options = DEFAULT_OPTIONS,
) -> State[Any]:
    """Convert a legacy MindSpore cluster profile, so that file names carry ranks.

    Args:
        src_dir: Holds cluster_profiler/, the rank table and host_ips_mapping.txt.
        dst_dir: Receives profiler/.
        rank_table: The rank table. Empty: the one in the source folder.
    """
    source, scope = as_path(src_dir), options.scope(src_dir, rank_table)
    findings = stages.convert_tree(
        source, as_path(dst_dir), _path(rank_table), scope, options.resources
    )
    announce.announce_conversion(as_path(dst_dir), findings)
    return verdict(findings, findings)


def _path(text: str) -> Path | None:
    return as_path(text) if text else None

"""The whole flow for one job."""

from typing import Any

from prefect import State

from afterrun.flows.branches import pipeline, run_job
from afterrun.flows.parameters import DEFAULT_OPTIONS, NO_OUTPUT, Folder, Options, Output, as_path
from afterrun.jobs.job import inspect_job
from afterrun.profiles.inputs import Selection
from afterrun.profiles.model import Mode


@pipeline("afterrun-job", named_after="job_dir")
def job(
    job_dir: Folder,
    name: str = "",
    mode: Mode = "all",
    load_with_dgl: bool = False,
    output: Output = NO_OUTPUT,
    options: Options = DEFAULT_OPTIONS,
) -> State[Any]:
    """Check a job's launch and partitions, load its profiles, and say what slowed it.

    Args:
        job_dir: The job's folder, as an absolute path.
        name: Joins folders of one owner into one history. Empty: from afterrun.toml, or none.
        mode: Which communication data to load.
        load_with_dgl: Also load each partition with DGL itself. Needs the dgl extra.
    """
    scope = options.scope(job_dir)
    found = inspect_job(as_path(job_dir), name, scope, Selection(mode), load_with_dgl=load_with_dgl)
    return run_job(found, options, output)

"""The nightly flow: every changed job under one folder, each as a subflow."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from afterrun.core.nights import JobNight
from afterrun.flows.branches import finished, pipeline
from afterrun.flows.job import job
from afterrun.flows.parameters import DEFAULT_OPTIONS, Folder, Options, as_parameter, as_path
from afterrun.jobs.night import Policy, as_stored, failed_night, night_of, real_folder
from afterrun.tasks import announce, night
from afterrun.tasks.step import whole


@pipeline("afterrun-nightly", named_after="root")
def nightly(
    root: Folder,
    quiet_minutes: Annotated[float, Field(ge=0)] = 10,
    retention_days: Annotated[int, Field(ge=0)] = 0,
    options: Options = DEFAULT_OPTIONS,
) -> list[JobNight]:
    """Run each job folder under a root that has changed since its last run.

    Args:
        root: The folder whose sub-folders are jobs, as an absolute path.
        quiet_minutes: Leave a job for the next night if its input changed this recently.
        retention_days: Prune runs older than this, except each job's latest. 0: keep everything.
    """
    store = options.resources.store
    policy = Policy(options.scope(), quiet_minutes)
    triage = night.triage(as_path(root), policy, options.resources)
    nights = [*triage.skipped, *(_run(folder, as_path(root), options) for folder in triage.due)]
    nights = sorted(as_stored(store, nights), key=lambda each: each.folder)
    if retention_days and store.exists():
        night.prune(store, retention_days)
    index = night.write_index(store, whole(nights))
    announce.announce_night(as_path(root), whole(nights), index)
    return nights


def _run(folder: Path, root: Path, options: Options) -> JobNight:
    """Whatever becomes of one job, the night goes on."""
    try:
        folder = real_folder(folder, root, options.scope())  # again: hours may have passed
        return night_of(finished(job(as_parameter(folder), options=options, return_state=True)).run)
    except Exception as error:
        return failed_night(folder, error)

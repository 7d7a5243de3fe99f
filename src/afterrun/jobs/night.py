"""Which of the jobs under a root are due tonight."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from afterrun.core.codes import JOB_FAILED, NOT_CHECKED
from afterrun.core.errors import AfterrunError, UnreadableFileError, explained
from afterrun.core.nights import JobNight
from afterrun.core.scope import Scope
from afterrun.jobs.job import NothingFoundError, inspect_job
from afterrun.jobs.record import settled_runs
from afterrun.jobs.resources import Resources
from afterrun.store.location import home, report_folder, work_folder
from afterrun.store.runs import Run


@dataclass(frozen=True)
class Policy:
    """`scope` has the roots that any job may lead to, beside its own folder."""

    scope: Scope
    quiet_minutes: float


@dataclass(frozen=True)
class Triage:
    due: list[Path]
    skipped: list[JobNight]


class _Seen(NamedTuple):
    folder: Path
    name: str
    identity: str
    digest: str
    modified_s: float


def triage(root: Path, policy: Policy, resources: Resources) -> Triage:
    found, seen = Triage([], []), []
    for folder in _job_folders(root, resources.store):
        try:
            # A link under the root may be anyone's, and must not make a job of another place.
            real = policy.scope.wider(root).require(folder).resolve()
        except UnreadableFileError as error:
            found.skipped.append(
                replace(failed_night(folder, error), is_skipped=True, note="refused")
            )
            continue
        try:
            job = inspect_job(real, scope=policy.scope.wider(real))
        except NothingFoundError as error:
            finding = NOT_CHECKED(str(error), advice="Nothing, if this folder is no job.")
            found.skipped.append(
                JobNight(folder.name, str(real), None, (finding,), True, "no input")
            )
        except Exception:  # its own flow run will meet the same, and show it in the UI
            found.due.append(real)
        else:
            seen.append(_Seen(real, job.name, job.identity, job.state.digest, job.state.modified_s))
    identities = {} if resources.force else {job.digest: job.identity for job in seen}
    settled = settled_runs(resources.store, identities)
    for job_seen in seen:
        age_s = time.time() - job_seen.modified_s
        if run := settled.get(job_seen.digest):
            found.skipped.append(replace(night_of(run), is_skipped=True, note="unchanged"))
        elif abs(age_s) < policy.quiet_minutes * 60:  # the file server's clock may be ahead
            found.skipped.append(_still_written(job_seen, age_s))
        else:
            found.due.append(job_seen.folder)
    return found


def night_of(run: Run) -> JobNight:
    return JobNight(run.job, run.folder, run.run_id, run.findings)


def failed_night(folder: Path, error: BaseException) -> JobNight:
    if isinstance(error, UnreadableFileError):
        finding = error.finding()
    else:
        finding = JOB_FAILED(explained(error), path=str(folder))
    return JobNight(folder.name, str(folder), None, (finding,))


def _still_written(job: _Seen, age_s: float) -> JobNight:
    finding = NOT_CHECKED(
        f"An input changed {max(age_s, 0) / 60:.0f} minutes ago and may still be being written."
        " The job is left for the next night.",
        advice="To analyse it now, use `afterrun run` on its folder.",
    )
    return JobNight(job.name, str(job.folder), None, (finding,), True, "still being written")


def _job_folders(root: Path, store: Path) -> Iterator[Path]:
    if not root.is_dir():
        raise AfterrunError(f"{root} is not a folder. Give the folder that holds the jobs.")
    seen = {path.resolve() for path in (work_folder(store), report_folder(store), home())}
    # Real folders first, so that a link such as `latest` makes no second job.
    for path in sorted(root.iterdir(), key=lambda path: (path.is_symlink(), path)):
        is_leftover = path.name.startswith(".") or path.name in ("lost+found", "__MACOSX")
        if os.path.isdir(path) and not is_leftover and path.resolve() not in seen:
            seen.add(path.resolve())
            yield path

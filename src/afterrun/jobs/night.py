"""Which of the jobs under a root are due tonight."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from afterrun.core.codes import JOB_FAILED, NOT_CHECKED
from afterrun.core.errors import AfterrunError, UnreadableFileError, explained
from afterrun.core.findings import Finding
from afterrun.core.nights import JobNight
from afterrun.core.pool import Lost, open_pool
from afterrun.core.scope import Scope
from afterrun.jobs.glance import Glance, glance
from afterrun.jobs.job import NothingFoundError
from afterrun.jobs.record import settled_runs
from afterrun.jobs.resources import Resources
from afterrun.store import database
from afterrun.store.location import home, report_folder, report_path, work_folder
from afterrun.store.runs import Run, load_run


@dataclass(frozen=True)
class Policy:
    """`scope` has the roots that any job may lead to, beside its own folder."""

    scope: Scope
    quiet_minutes: float


@dataclass(frozen=True)
class Triage:
    due: list[Path]
    skipped: list[JobNight]


def triage(root: Path, policy: Policy, resources: Resources) -> Triage:
    found, folders = Triage([], []), []
    for folder in _job_folders(root, resources.store):
        try:
            folders.append(real_folder(folder, root, policy.scope))
        except UnreadableFileError as error:
            found.skipped.append(_skipped(failed_night(folder, error), "refused"))
    with open_pool(resources.workers) as pool:
        glances = pool.map(
            glance, [(it, policy.scope.wider(it)) for it in folders], "Inspecting jobs"
        )
    identities = {it.digest: it.identity for it in glances if isinstance(it, Glance)}
    settled = {} if resources.force else settled_runs(resources.store, identities)
    # A run without its report was cut short before anyone heard of it.
    settled = {
        it: run for it, run in settled.items() if report_path(resources.store, run.run_id).exists()
    }
    for folder, seen in zip(folders, glances, strict=True):
        if skipped := _reason_to_skip(folder, seen, settled, policy):
            found.skipped.append(skipped)
        else:
            found.due.append(folder)
    return found


def real_folder(folder: Path, root: Path, scope: Scope) -> Path:
    """A link under the root may be anyone's, and must not make a job of some other place."""
    real = Path(os.path.realpath(folder))
    if real.parent != root.resolve():
        scope.require(folder)
    if not os.path.isdir(real):
        raise UnreadableFileError(folder, "the link leads nowhere", "Mend or remove the link.")
    return real


def night_of(run: Run) -> JobNight:
    return JobNight(run.job, run.folder, run.run_id, run.findings)


def as_stored(store: Path, nights: Sequence[JobNight]) -> list[JobNight]:
    """A folder that ran later may hold an earlier night of a job, and so revise its verdict."""
    if not any(night.run_id and not night.is_skipped for night in nights):
        return list(nights)
    with database.reading(store) as connection:
        return [
            replace(it, findings=load_run(connection, it.run_id).findings) if it.run_id else it
            for it in nights
        ]


def failed_night(folder: Path, error: BaseException) -> JobNight:
    if isinstance(error, UnreadableFileError):
        finding = error.finding()
    else:
        finding = JOB_FAILED(explained(error), path=str(folder))
    return JobNight(folder.name, str(folder), None, (finding,))


def _reason_to_skip(
    folder: Path, seen: object, settled: Mapping[str, Run], policy: Policy
) -> JobNight | None:
    def without_run(name: str, finding: Finding, note: str) -> JobNight:
        return _skipped(JobNight(name, str(folder), None, (finding,)), note)

    if isinstance(seen, Lost):  # it would take the whole night with it
        return without_run(folder.name, seen.finding(f"Inspecting {folder}"), "not inspected")
    if isinstance(seen, NothingFoundError):
        finding = NOT_CHECKED(str(seen), advice="Nothing, if this folder is no job.")
        return without_run(folder.name, finding, "no input")
    if not isinstance(seen, Glance):
        return None
    if run := settled.get(seen.digest):
        return _skipped(night_of(run), "unchanged")
    age_minutes = abs(time.time() - seen.modified_s) / 60  # the file server's clock may be ahead
    if age_minutes >= policy.quiet_minutes:
        return None
    finding = NOT_CHECKED(
        f"An input changed {age_minutes:.0f} minutes ago and may still be being written."
        " The job is left for the next night.",
        advice="To analyse it now, use `afterrun run` on its folder.",
    )
    return without_run(seen.name, finding, "still being written")


def _skipped(night: JobNight, note: str) -> JobNight:
    return replace(night, is_skipped=True, note=note)


def _job_folders(root: Path, store: Path) -> Iterator[Path]:
    if not root.is_dir():
        raise AfterrunError(f"{root} is not a folder. Give the folder that holds the jobs.")
    seen = {path.resolve() for path in (root, work_folder(store), report_folder(store), home())}
    # Real folders first, so that a link such as `latest` makes no second job.
    for path in sorted(root.iterdir(), key=lambda path: (path.is_symlink(), path)):
        is_leftover = path.name.startswith(".") or path.name in ("lost+found", "__MACOSX")
        real = Path(os.path.realpath(path))
        if (
            (os.path.isdir(path) or not os.path.exists(path))
            and not is_leftover
            and real not in seen
        ):
            seen.add(real)
            yield path

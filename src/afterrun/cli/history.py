"""Commands that look across runs."""

import os
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from afterrun.cli.options import DEFAULTS, Common
from afterrun.cli.output import headline, plain, print_json, run_as_json, show_table
from afterrun.core.findings import counted, some, spans

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from afterrun.diagnosis.listing import StoredRun
    from afterrun.store.runs import Run

_MOST_OFFENDERS = 20


def history(
    job: Annotated[str, Parameter(help="A job's name or folder. Without it, all jobs.")] = "",
    *,
    last: Annotated[
        int,
        Parameter(help="How many of a job's nights to show.", validator=validators.Number(gt=0)),
    ] = 30,
    common: Common = DEFAULTS,
) -> int:
    """List a job's nights with what changed, or all jobs and the repeat offenders."""
    from afterrun.diagnosis.listing import jobs_called, stored_runs
    from afterrun.diagnosis.offenders import repeat_offenders
    from afterrun.store import database

    with database.reading(common.store_file) as connection:
        if job:
            job_ids = jobs_called(connection, job, os.path.realpath(job))
            result = {"jobs": [_job_history(connection, job_id, last) for job_id in job_ids]}
        else:
            by_job = groupby(stored_runs(connection), lambda run: run.job_id)
            result = {
                "jobs": [_job_runs(list(runs)) for _, runs in by_job],
                "repeat_offenders": list(map(asdict, repeat_offenders(connection))),
            }
    if common.json:
        print_json(result)
    elif job:
        for each in result["jobs"]:
            _show_nights(each)
    else:
        _show_jobs(result["jobs"], result["repeat_offenders"])
    return 0


def compare(
    a: Annotated[int, Parameter(help="The earlier run's number.")],
    b: Annotated[int, Parameter(help="The later run's number.")],
    *,
    common: Common = DEFAULTS,
) -> int:
    """Set two runs side by side: their times, what changed, and their findings."""
    from afterrun.diagnosis.changes import changes, circumstances
    from afterrun.diagnosis.nights import analyses_with
    from afterrun.diagnosis.summary import figures_side_by_side
    from afterrun.store import database, runs

    with database.reading(common.store_file) as connection:
        before, after = (runs.load_run(connection, run_id) for run_id in (a, b))
        figures = figures_side_by_side(connection, a, b)
        known = (circumstances(connection, *analyses_with(connection, it)) for it in (a, b))
        changed = changes(*known)
    if common.json:
        print_json(
            {
                "a": run_as_json(before),
                "b": run_as_json(after),
                "figures": [figure._asdict() for figure in figures],
                "changes": [change._asdict() for change in changed],
            }
        )
        return 0
    print(plain(headline(before)), plain(headline(after)), "", sep="\n")
    if figures:
        show_table(["Figure", "Unit", f"Run {a}", f"Run {b}", "Change, %"], figures)
        print()
    if changed:
        show_table(["Changed", f"Run {a}", f"Run {b}"], changed)
    else:
        print("No setting, host or version that both runs record has changed.")
    _show_own_findings(before, after)
    _show_own_findings(after, before)
    return 0


def _job_runs(runs: "list[StoredRun]") -> dict[str, Any]:
    last = runs[-1]
    listed = [run._asdict() for run in runs]
    return {"job": last.job, "job_id": last.job_id, "folder": last.folder, "runs": listed}


def _job_history(connection: "Connection", job_id: int, last: int) -> dict[str, Any]:
    from afterrun.diagnosis.changes import changes_by_night
    from afterrun.diagnosis.listing import stored_runs
    from afterrun.diagnosis.nights import job_nights

    runs, nights = stored_runs(connection, job_id), job_nights(connection, job_id)
    status_of = {run.run_id: run.status for run in runs}
    shown = nights[-last - 1 :]  # one more, against which the first one changed
    listed = [
        night._asdict()
        | {
            "status": status_of[night.run_id],
            "culprits": [str(culprit) for culprit in night.culprits],
            "changes": [change._asdict() for change in changed],
        }
        for night, changed in zip(shown, changes_by_night(connection, shown), strict=True)
    ]
    return _job_runs(runs) | {"night_count": len(nights), "nights": listed[-last:]}


def _show_nights(job: dict[str, Any]) -> None:
    from afterrun.diagnosis.changes import Change

    nights, count = job["nights"], job["night_count"]
    extent = f"{counted(count, 'night')} in {counted(len(job['runs']), 'run')}"
    shortened = f"; the last {len(nights):,} follow" if len(nights) < count else ""
    print(plain(f"{job['job']} ({job['folder']}): {extent}{shortened}."))
    if nights:
        show_table(
            ["Night", "Run", "Status", "Ranks", "Step, ms", "Slow", "Changed"],
            (
                (
                    _minute(night["night_at"]),
                    *(night[key] for key in ("run_id", "status", "rank_count", "step_ms")),
                    some(night["culprits"]),
                    some([Change(**change) for change in night["changes"]]),
                )
                for night in nights
            ),
        )
        last = _current(job["runs"])
        if last["run_id"] != nights[-1]["run_id"]:
            print(f"Since then, run {last['run_id']}, which is no whole night: {last['status']}.")
    else:  # such as a job of which only the launch or the partitions were checked
        rows = [(_minute(run["analysed_at"]), run["run_id"], run["status"]) for run in job["runs"]]
        show_table(["Analysed", "Run", "Status"], rows)
    print()


def _show_jobs(jobs: list[dict[str, Any]], offenders: list[dict[str, Any]]) -> None:
    show_table(
        ["Job", "Runs", "Last analysed", "Status", "Folder"],
        (
            (
                job["job"],
                _latest([run["run_id"] for run in job["runs"]]),
                _minute(job["runs"][-1]["analysed_at"]),
                _status(job["runs"]),
                job["folder"],
            )
            for job in jobs
        ),
    )
    if offenders:
        print()
        show_table(
            ["Repeat offender", "Nights", "Last", "Jobs"],
            (
                (
                    f"{it['kind']} {it['name']}",
                    it["night_count"],
                    it["last_at"][:10],
                    some(it["jobs"]),
                )
                for it in offenders[:_MOST_OFFENDERS]
            ),
        )
    if len(offenders) > _MOST_OFFENDERS:
        print(f"And {len(offenders) - _MOST_OFFENDERS:,} more. --json lists them all.")


def _current(runs: list[dict[str, Any]]) -> dict[str, Any]:
    *_, last = (run for run in runs if not run["is_superseded"])
    return last


def _status(runs: list[dict[str, Any]]) -> str:
    last = _current(runs)
    return str(last["status"]) + " (of a part)" * bool(last["is_partial"])


def _latest(run_ids: list[int], most: int = 8) -> str:
    earlier = f" and {len(run_ids) - most:,} earlier" if len(run_ids) > most else ""
    return spans(run_ids[-most:]) + earlier


def _minute(moment: str) -> str:
    return moment[:16].replace("T", " ")


def _show_own_findings(run: "Run", other: "Run") -> None:
    theirs = {(finding.code, repr(finding.subject)) for finding in other.findings}
    if own := [it for it in run.findings if (it.code, repr(it.subject)) not in theirs]:
        print(f"\nOnly in run {run.run_id}:")
        for finding in own:
            print(plain(f"  {finding.code}: {finding.message}"))

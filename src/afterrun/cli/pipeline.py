"""Commands that run the Prefect flows. No other command imports Prefect."""

import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from afterrun.cli import output
from afterrun.cli.options import (
    DEFAULTS,
    Common,
    ExportType,
    Force,
    JobName,
    LoadWithDgl,
    ModeName,
    OutputFolder,
)
from afterrun.core.errors import AfterrunError
from afterrun.core.findings import Finding, summary_of
from afterrun.core.nights import JobNight, worst_nights_first

if TYPE_CHECKING:
    from afterrun.flows.branches import Finished

Root = Annotated[Path, Parameter(help="The folder whose sub-folders are jobs.")]
AllowedRoots = Annotated[
    tuple[Path, ...],
    Parameter(name="--allow-root", help="A folder that any job may lead to. May be repeated."),
]
QuietMinutes = Annotated[
    float,
    Parameter(
        help="Leave a job for the next night if its input changed this recently.",
        validator=validators.Number(gte=0),
    ),
]
RetentionDays = Annotated[
    int,
    Parameter(
        help="Prune runs older than this, except each job's latest. 0 keeps everything.",
        validator=validators.Number(gte=0),
    ),
]


def run(
    job_dir: Annotated[Path, Parameter(help="The job's folder.")],
    /,
    *,
    out: OutputFolder = None,
    export_type: ExportType = "",
    mode: ModeName = "all",
    load_with_dgl: LoadWithDgl = False,
    job: JobName = "",
    force: Force = False,
    common: Common = DEFAULTS,
) -> int:
    """Run the whole flow for one job."""
    from afterrun.export.forms import checked_form
    from afterrun.jobs.job import inspect_job
    from afterrun.profiles.inputs import checked_mode

    written = {"folder": str(out.absolute()) if out else "", "form": checked_form(export_type)}
    parameters = {"name": job, "mode": checked_mode(mode), "load_with_dgl": load_with_dgl}
    inspect_job(job_dir, job)  # a wrong folder need not wait for a server to start
    finished = _run_job(job_dir, _options(common, force), output=written, **parameters)
    return _show(finished, common)


def nightly(
    root: Root,
    /,
    *,
    allowed_roots: AllowedRoots = (),
    quiet_minutes: QuietMinutes = 10,
    retention_days: RetentionDays = 0,
    force: Force = False,
    common: Common = DEFAULTS,
) -> int:
    """Run the flow for each job under ROOT that has changed."""
    from afterrun.flows.connection import prefect_server
    from afterrun.store.location import index_path

    parameters = _night(root, quiet_minutes, retention_days, _options(common, force, allowed_roots))
    with prefect_server():
        from afterrun.flows.nightly import nightly as flow

        nights = flow(**parameters)
    index = index_path(common.store_file)
    if common.json:
        jobs = [
            {"job": it.job, "skipped": it.is_skipped, "reason": it.note, "folder": it.folder}
            | output.as_json(it.findings, it.run_id)
            for it in nights
        ]
        output.print_json({"jobs": jobs, "index": index})
    else:
        nights = worst_nights_first(nights)
        rows = [(it.job, it.status, it.run_id, summary_of(it.findings), it.note) for it in nights]
        output.show_table(("job", "status", "run", "findings", "skipped"), rows)
        print()
        output.show_findings([_worst_of(it) for it in nights if it.status != "ok"])
        print(f"Index of the reports: {index}")
    return output.exit_status((finding for it in nights for finding in it.findings), common)


def serve(
    root: Root,
    /,
    *,
    cron: Annotated[str, Parameter(help="When the nightly flow runs.")] = "30 2 * * *",
    timezone: Annotated[str, Parameter(help="The schedule's time zone.")] = "UTC",
    host: Annotated[str, Parameter(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, Parameter(help="The port to listen on.", validator=validators.Number(gte=1, lte=65535))
    ] = 4200,
    allowed_roots: AllowedRoots = (),
    quiet_minutes: QuietMinutes = 10,
    retention_days: RetentionDays = 0,
    common: Common = DEFAULTS,
) -> int:
    """Serve the Prefect UI and run the nightly flow on a schedule, until Ctrl-C."""
    from afterrun.flows import serve as serving

    address = serving.Address(host, port)

    def announce(password: Path) -> None:
        if common.json:
            output.print_json({"url": address.url, "password_file": password})
        else:
            print(f"The UI is at {address.url}, and its password is in {password}.")
            print(f"The jobs in {root} run at {cron!r} ({timezone}). Ctrl-C stops.")
        sys.stdout.flush()

    night = _night(root, quiet_minutes, retention_days, _options(common, False, allowed_roots))
    serving.serve(address, cron, timezone, night, announce)
    return 0


def demo(*, common: Common = DEFAULTS) -> int:
    """Make an example job with planted faults, and run the flow on it."""
    from afterrun.jobs import demo as example
    from afterrun.store.location import home, private_folder

    folder = private_folder(home()) / "demo"
    if not common.store:
        shutil.rmtree(folder, ignore_errors=True)  # the last demo's job, store and report
        common = replace(common, store=private_folder(folder) / "demo.db")
    print(f"Making an example job, and some earlier nights of it, in {folder}", file=sys.stderr)
    finished = _run_job(example.prepare(folder, common.resources()), _options(common, False))
    _show(finished, common, f"Try: afterrun history --store {shlex.quote(str(common.store))}")
    if missed := example.missed_faults(finished.run.findings):
        print(f"afterrun: the demo missed what it planted: {', '.join(missed)}.", file=sys.stderr)
    return int(bool(missed))


def _options(common: Common, force: bool, roots: tuple[Path, ...] | None = None) -> dict[str, Any]:
    """Without `roots`, the run is by hand, of one's own job, and may follow any link."""
    return {
        "store": str(common.store_file),
        "workers": common.workers,
        "dask": common.dask,
        "force": force,
        "confine": roots is not None,
        "allowed_roots": [str(root.absolute()) for root in roots or ()],
    }


def _night(root: Path, quiet: float, retention: int, options: dict[str, Any]) -> dict[str, Any]:
    if not root.is_dir():
        raise AfterrunError(f"{root} is not a folder. Give the folder that holds the jobs.")
    limits = {"quiet_minutes": quiet, "retention_days": retention}
    return {"root": str(root.resolve()), **limits, "options": options}


def _run_job(folder: Path, options: dict[str, Any], **parameters: Any) -> "Finished":
    from afterrun.flows.connection import prefect_server

    with prefect_server():
        from afterrun.flows.branches import finished
        from afterrun.flows.job import job
        from afterrun.flows.parameters import as_parameter

        flow: Any = job
        return finished(
            flow(as_parameter(folder.resolve()), options=options, return_state=True, **parameters)
        )


def _show(finished: "Finished", common: Common, *notes: str) -> int:
    written = [f"Wrote {finished.output}"] if finished.output else []
    lines = (*written, f"Report: {finished.report}", *notes)
    return output.show_run(
        finished.run, common, *lines, report=finished.report, output=finished.output
    )


def _worst_of(night: JobNight) -> Finding:
    return replace(night.findings[0], message=f"{night.job}: {night.findings[0].message}")


COMMANDS = (run, nightly, serve, demo)

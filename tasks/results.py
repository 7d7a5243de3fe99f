"""Steps that store a run and write it out."""

from collections.abc import Sequence
from pathlib import Path

from afterrun.export.forms import ExportForm
from afterrun.jobs.record import record
from afterrun.jobs.work import Outcome, Work
from afterrun.report import page
from afterrun.store.location import report_path
from afterrun.store.runs import Run
from afterrun.tasks.step import step


@step("store and diagnose")
def store_run(work: Work, outcomes: Sequence[Outcome]) -> Run:
    return record(work.resources.store, work.job, outcomes)


@step("write report")
def write_report(store: Path, run: Run) -> Path:
    page.write_report(store, run.run_id, report_path(store, run.run_id))
    return report_path(store, run.run_id)


@step("write cluster_analysis_output")
def export_run(store: Path, run: Run, folder: Path, form: ExportForm, workers: int) -> Path:
    from afterrun.export.cluster import write_cluster_output

    return write_cluster_output(store, run.run_id, folder, form, workers)

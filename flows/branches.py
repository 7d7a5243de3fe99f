"""A job's three branches and the steps after them, for the job flow and the stage flows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, State, flow, unmapped
from prefect.runtime import flow_run
from prefect.states import Completed, Failed
from prefect.task_runners import ThreadPoolTaskRunner

from afterrun.core.errors import AfterrunError
from afterrun.core.findings import Finding, status_of, summary_of, worst_first
from afterrun.flows.parameters import NO_OUTPUT, Options, Output, as_path
from afterrun.jobs.job import Job
from afterrun.jobs.work import Outcome, Work, open_work
from afterrun.profiles.inputs import Roster
from afterrun.store.runs import Run
from afterrun.tasks import announce, results, stages
from afterrun.tasks.step import after, whole

P = ParamSpec("P")
R = TypeVar("R")

_MOST_WAITING_TASKS = 512  # each is a thread that waits on the pool


@dataclass(frozen=True)
class Finished:
    """What a flow of one job gives back, whether the job's findings fail it or not."""

    run: Run
    report: Path
    output: Path | None


class ErrorFindingError(AfterrunError):
    """Why a run counts as failed. The run was stored all the same; `result` has it."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


def pipeline(name: str, named_after: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """A flow whose runs are called after the folder in the parameter `named_after`."""
    return flow(
        name=name,
        flow_run_name=lambda: Path(flow_run.parameters[named_after]).name or name,
        task_runner=ThreadPoolTaskRunner[Any](max_workers=_MOST_WAITING_TASKS),
        persist_result=False,
    )


def run_job(job: Job, options: Options, output: Output = NO_OUTPUT) -> State[Any]:
    store = options.resources.store
    with open_work(job, options.resources) as work:
        outcomes, roster = _profiles(work)
        if (job.launch or job.checks_recorded) and (
            checked := stages.check_launch(work, whole(roster))
        ):
            outcomes.append(checked)
        outcomes += _partitions(work)
        run = results.store_run(work, [whole(outcome) for outcome in outcomes])
    report = results.write_report(store, whole(run))
    announce.announce_run(store, whole(run), report)
    exported = None
    if output.folder:
        exported = results.export_run(
            store, whole(run), as_path(output.folder), output.form, options.workers
        )
    return verdict(run.findings, Finished(run, report, exported))


def verdict(findings: Sequence[Finding], result: object) -> State[Any]:
    """An error finding fails the run, with its reason. Nothing is raised, so nothing retries."""
    if status_of(findings) == "failed":
        reason = f"{summary_of(findings)}. {worst_first(findings)[0].message}"
        return Failed(message=reason, data=ErrorFindingError(reason, result))
    return Completed(message=summary_of(findings), data=result)


def finished(state: State[Any]) -> Finished:
    """What a flow of one job gave back. Raises what kept it from finishing."""
    result: object = state.result(raise_on_failure=False)
    if isinstance(result, ErrorFindingError):
        result = result.result
    if isinstance(result, Finished):
        return result
    raise result if isinstance(result, BaseException) else AfterrunError(state.message)


def _profiles(work: Work) -> tuple[list[Outcome], Roster | None]:
    if not work.job.profiles:
        return [], None
    outcomes = [stages.convert_legacy(work)] if work.job.legacy else []
    roster = stages.pick_captures(work)
    plan = work.kept("profiles") or stages.plan_reading(work, whole(roster))
    if isinstance(plan, Outcome):
        return [*outcomes, plan], roster
    futures = stages.read_ranks.map(
        list(map(whole, plan.units)), unmapped(work.pool), wait_for=after(plan)
    )
    reads = announce.gathered(futures, "Reading ranks")
    combined = stages.combine_ranks(work, whole(plan), whole(reads), wait_for=futures)
    return [*outcomes, combined], roster


def _partitions(work: Work) -> list[Outcome]:
    if not work.job.graph:
        return []
    if kept := work.kept("partitions"):
        return [kept]
    from afterrun.tasks import partitions  # brings in NumPy and Arrow, which few jobs need

    plan = partitions.plan_partitions(work, whole(work.job.graph))
    futures = partitions.verify_partition.map(
        list(map(whole, plan.units)), unmapped(work.pool), wait_for=after(plan)
    )
    verdicts = announce.gathered(futures, "Verifying partitions")
    return [partitions.check_coverage(work, whole(plan), whole(verdicts), wait_for=futures)]

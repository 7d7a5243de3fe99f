"""Storing a run: its stages' results, then what diagnosis makes of them, in one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from sqlalchemy import Connection

from afterrun.core.findings import Finding
from afterrun.core.results import StageResult
from afterrun.jobs.fingerprint import fingerprint
from afterrun.jobs.job import Job
from afterrun.jobs.work import Outcome
from afterrun.store import bulk, database, runs
from afterrun.store.location import report_path
from afterrun.store.runs import Run


def is_stored(store: Path, digest: str) -> bool:
    """Whether the store has, whole, the result of a stage with this fingerprint."""
    if not database.has_content(store):
        return False
    with database.reading(store) as connection:
        return runs.has_reusable_result(connection, digest)


def settled_runs(store: Path, identities: Mapping[str, str]) -> dict[str, Run]:
    """Fingerprint -> run, for the jobs (fingerprint -> identity) that need not be run again."""
    if not database.has_content(store):
        return {}
    with database.reading(store) as connection:
        found = {it: runs.settled_run(connection, job, it) for it, job in identities.items()}
        return {it: runs.load_run(connection, run_id) for it, run_id in found.items() if run_id}


def record(store: Path, job: Job, outcomes: Sequence[Outcome]) -> Run:
    """If no stage could even start, there is no run: the first obstacle is raised."""
    obstacles = [outcome.obstacle for outcome in outcomes if outcome.obstacle]
    if len(obstacles) == len(outcomes):
        raise obstacles[0]
    outcomes = [_folded(outcome) for outcome in outcomes]
    shards = [shard for outcome in outcomes if outcome.result for shard in outcome.result.shards]
    with database.writing(store, shards) as connection, ThreadPoolExecutor(1) as meanwhile:
        if shards:  # SQLite merges them outside Python's lock, which leaves time for these imports
            meanwhile.submit(import_module, "afterrun.diagnosis.stage")
        is_repeat = not any(outcome.result for outcome in outcomes)
        run_id = runs.settled_run(connection, job.identity, job.state.digest) if is_repeat else None
        run_id, revised = (run_id, []) if run_id else _write(connection, job, outcomes)
        run = runs.end_run(connection, run_id)
    for other in revised:
        if (path := report_path(store, other)).exists():
            from afterrun.report.page import write_report

            write_report(store, other, path)
    return run


def _folded(outcome: Outcome) -> Outcome:
    if outcome.result and outcome.result.shards:
        from afterrun.profiles.shard import fold

        shards = fold(outcome.result.shards, bulk.MOST_SHARDS)
        return replace(outcome, result=replace(outcome.result, shards=shards))
    return outcome


def _write(connection: Connection, job: Job, outcomes: Sequence[Outcome]) -> tuple[int, list[int]]:
    """The run, and those of later nights whose comparison it has revised."""
    run_id = runs.begin_run(connection, job.identity, job.name, str(job.folder), job.state.digest)

    def add(outcome: Outcome) -> None:
        # A result marred by a mishap must not replace a whole one that earlier runs rest on.
        is_whole = not outcome.result or outcome.result.is_reusable
        digest = outcome.digest if is_whole else f"{outcome.digest}-{run_id}"
        if outcome.result:
            runs.add_result(connection, outcome.stage, digest, outcome.result)
        runs.link_result(connection, run_id, digest)

    def own(stage: str, result: StageResult) -> Outcome:
        return Outcome(stage, fingerprint(stage, job.state.digest).digest, result)

    for outcome in outcomes:
        add(outcome)
    told = runs.load_run(connection, run_id).findings
    if untold := [finding for finding in job.findings if not _is_told(finding, told)]:
        add(own("inspection", StageResult(untold)))
    if not runs.has_profiles(connection, run_id):
        return run_id, []
    from afterrun.diagnosis.stage import diagnose, later_runs, look_back

    add(own("diagnosis", diagnose(connection, run_id, job.config.thresholds)))
    add(own("history", look_back(connection, run_id)))
    revised = later_runs(connection, run_id)
    for later in revised:
        runs.revise_result(connection, later, "history", look_back(connection, later))
    return run_id, revised


def _is_told(finding: Finding, told: Iterable[Finding]) -> bool:
    """Whether a stage has named the same file, with more to say of it than inspection has."""
    path = finding.subject.get("path")
    return path is not None and any(other.subject.get("path") == path for other in told)

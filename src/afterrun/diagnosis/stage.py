"""The entry points of diagnosis. They read the store only."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from afterrun.core.codes import NOT_CHECKED
from afterrun.core.errors import explained
from afterrun.core.findings import counted
from afterrun.core.results import Check, StageResult
from afterrun.diagnosis.nights import timeline
from afterrun.diagnosis.offenders import offender_findings
from afterrun.diagnosis.regression import regression
from afterrun.diagnosis.summary import STEP
from afterrun.diagnosis.thresholds import Thresholds
from afterrun.diagnosis.verdict import judge
from afterrun.store import runs

P = ParamSpec("P")
Stage = Callable[P, StageResult]


def _sparing_the_run(what: str) -> Callable[[Stage[P]], Stage[P]]:
    """A failure becomes a finding, so that what the other stages read is still stored."""

    def decorate(stage: Stage[P]) -> Stage[P]:
        @wraps(stage)
        def spared(*args: P.args, **kwargs: P.kwargs) -> StageResult:
            try:
                return stage(*args, **kwargs)
            except OperationalError:  # the store itself failed, and the transaction with it
                raise
            except Exception as error:
                logging.getLogger(__name__).debug("Checking %s failed", what, exc_info=True)
                finding = NOT_CHECKED(f"Could not check {what}.", advice=explained(error))
                unmade = Check(what, False, "the check failed")
                return StageResult([finding], [unmade], is_provisional=True)

        return spared

    return decorate


@_sparing_the_run("slow ranks and links")
def diagnose(connection: Connection, run_id: int, thresholds: Thresholds) -> StageResult:
    """What slowed a run that has profiles, and the summaries of its step."""
    result_id = runs.result_of(connection, run_id, "profiles")
    return StageResult() if result_id is None else judge(connection, run_id, result_id, thresholds)


@_sparing_the_run("earlier nights")
def look_back(connection: Connection, run_id: int) -> StageResult:
    """How a diagnosed run compares with the nights before it."""
    name = "earlier nights"
    nights = timeline(connection, run_id)
    if nights is None:
        return StageResult(checks=[Check(name, False, "this analysis is not of a whole night")])
    findings = list(offender_findings(connection, run_id))
    if not nights.earlier:
        why = "none yet; to follow a job through several folders, name it"
        why = why if nights.is_first else "none yet with this layout and these ranks"
        return StageResult(findings, [Check(name, False, why)])
    finding, compared = regression(connection, nights.own, nights.earlier)
    earlier = counted(len(nights.earlier), "night")
    checks = [
        Check(name, bool(compared), f"{counted(len(compared), 'figure')} in common with {earlier}")
    ]
    if compared and STEP not in compared:
        checks.append(Check(f"step time against {name}", False, "this night or those have none"))
    return StageResult([finding, *findings] if finding else findings, checks)


def later_runs(connection: Connection, run_id: int) -> list[int]:
    """Those that look back on this run's night, as they do if it was analysed after theirs."""
    nights = timeline(connection, run_id)
    return [other for night in nights.later for other in night.run_ids] if nights else []

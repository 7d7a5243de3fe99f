"""The two entry points of diagnosis. Both read the store only."""

import logging
from collections.abc import Callable
from functools import wraps

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from afterrun.core.codes import NOT_CHECKED
from afterrun.core.errors import explained
from afterrun.core.findings import counted
from afterrun.core.results import Check, StageResult
from afterrun.diagnosis.nights import earlier_nights
from afterrun.diagnosis.offenders import offender_findings
from afterrun.diagnosis.regression import MOST_NIGHTS, regression
from afterrun.diagnosis.thresholds import Thresholds
from afterrun.diagnosis.verdict import judge
from afterrun.store import runs

Stage = Callable[[Connection, int, Thresholds], StageResult]


def _sparing_the_run(what: str) -> Callable[[Stage], Stage]:
    """A failure becomes a finding, so that what the other stages read is still stored."""

    def decorate(stage: Stage) -> Stage:
        @wraps(stage)
        def spared(connection: Connection, run_id: int, thresholds: Thresholds) -> StageResult:
            try:
                return stage(connection, run_id, thresholds)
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
    return StageResult() if result_id is None else judge(connection, result_id, thresholds)


@_sparing_the_run("earlier nights")
def look_back(connection: Connection, run_id: int, thresholds: Thresholds) -> StageResult:
    """How a diagnosed run compares with the nights before it."""
    name = "earlier nights"
    nights = earlier_nights(connection, run_id)
    if nights is None:
        return StageResult(checks=[Check(name, False, "this analysis is not of a whole night")])
    findings = list(offender_findings(connection, run_id))
    if not (nights := nights[-MOST_NIGHTS:]):
        return StageResult(findings, [Check(name, False, "none yet with this layout")])
    finding, figure_count = regression(connection, run_id, nights, thresholds)
    note = f"{counted(figure_count, 'figure')} in common with {counted(len(nights), 'night')}"
    return StageResult(
        [finding, *findings] if finding else findings, [Check(name, figure_count > 0, note)]
    )

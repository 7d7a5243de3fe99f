"""The two entry points of diagnosis. Both read the store only."""

from sqlalchemy import Connection

from afterrun.core.results import StageResult
from afterrun.diagnosis.thresholds import Thresholds


def diagnose(connection: Connection, run_id: int, thresholds: Thresholds) -> StageResult:
    return StageResult()


def look_back(connection: Connection, run_id: int, thresholds: Thresholds) -> StageResult:
    return StageResult()

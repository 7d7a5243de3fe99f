"""Step times: from the profiler's own summary, or worked out from what ran when."""

import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from afterrun.core.text import parse_number, read_table
from afterrun.profiles.ascend_names import step_number
from afterrun.profiles.ascend_records import STEP_COLUMNS
from afterrun.profiles.model import StepTime


def steps_in_csv(path: Path) -> list[StepTime]:
    steps = []
    for row in read_table(path, "Computing"):
        cells = {name: row.get(column.lower(), "") for name, (column, _) in STEP_COLUMNS.items()}
        steps.append(_step(row.get("step"), row.get("device_id", ""), cells))
    if not steps:
        raise ValueError("it has no rows")
    return steps


def steps_in_table(connection: sqlite3.Connection) -> list[StepTime]:
    cursor = connection.execute("SELECT * FROM source.StepTraceTime")
    names = [column[0] for column in cursor.description]
    steps = []
    for values in cursor:
        row = dict(zip(names, map(str, values), strict=True))
        cells = {name: row.get(column, "") for name, (_, column) in STEP_COLUMNS.items()}
        step = row.get("step", "None").removesuffix("None")
        steps.append(_step(step, row.get("deviceId", ""), cells))
    return steps


def _step(step: str | None, device: str, cells: Mapping[str, str]) -> StepTime:
    values: dict[str, Any] = {name: parse_number(cell) for name, cell in cells.items()}
    if values["stage_us"] is not None:
        values["duration_us"] = values["stage_us"] + (values["bubble_us"] or 0)
    device_id = parse_number(device)
    return StepTime(step_number(step), None if device_id is None else int(device_id), **values)

"""Step times: from the profiler's own summary, or worked out from what ran when."""

import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from afterrun.core.text import parse_number, read_table
from afterrun.profiles.ascend_names import step_number
from afterrun.profiles.ascend_records import STEP_COLUMNS
from afterrun.profiles.model import StepTime

_LONGEST_US = 1e14  # three years


def steps_in_csv(path: Path) -> list[StepTime]:
    steps = []
    for row in read_table(path, "Computing"):
        cells = {name: row.get(column.lower(), "") for name, (column, _) in STEP_COLUMNS.items()}
        steps.append(_step(row.get("step"), row.get("device_id", ""), cells))
    if not steps:
        raise ValueError("it has no rows")
    return _each_once(steps)


def steps_in_table(connection: sqlite3.Connection) -> list[StepTime]:
    cursor = connection.execute("SELECT * FROM source.StepTraceTime")
    names = [column[0] for column in cursor.description]
    steps = []
    for values in cursor:
        row = dict(zip(names, map(str, values), strict=True))
        cells = {name: row.get(column, "") for name, (_, column) in STEP_COLUMNS.items()}
        step = row.get("step", "None").removesuffix("None")
        steps.append(_step(step, row.get("deviceId", ""), cells))
    return _each_once(steps)


def _each_once(steps: list[StepTime]) -> list[StepTime]:
    distinct = list(dict.fromkeys(steps))
    if len({(row.step, row.device) for row in distinct}) < len(distinct):
        raise ValueError("it has two different rows for one step")
    return distinct


def _step(step: str | None, device: str, cells: Mapping[str, str]) -> StepTime:
    values: dict[str, Any] = {name: parse_number(cell) for name, cell in cells.items()}
    for name in ("computing_us", "communication_us"):
        if not 0 <= (values[name] or 0) < _LONGEST_US:
            raise ValueError(f"{cells[name]} cannot be a step's {STEP_COLUMNS[name][0]} time")
    if values["stage_us"] is not None:
        values["duration_us"] = values["stage_us"] + (values["bubble_us"] or 0)
    device_id = parse_number(device)
    return StepTime(step_number(step), None if device_id is None else int(device_id), **values)

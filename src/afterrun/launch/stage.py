"""The launch stage: from a job's environment and rank table to findings and rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from afterrun.core.codes import NOT_CHECKED
from afterrun.core.errors import UnreadableFileError
from afterrun.core.findings import Finding, counted, some, worst_first
from afterrun.core.results import Check, StageResult
from afterrun.launch.check import check_agreement, check_settings, check_table
from afterrun.launch.environment import WITHHELD, recorded_environments
from afterrun.launch.inputs import LaunchInputs, find_launch, named_launch
from afterrun.launch.rank_table import RankTable, read_rank_table
from afterrun.launch.settings import Settings
from afterrun.launch.variables import VARIABLES

__all__ = ["LaunchInputs", "check_launch", "find_launch", "named_launch"]


class VariableRow(NamedTuple):
    name: str
    value: str | None
    default_value: str | None
    is_default: bool
    source: str


class PlacementRow(NamedTuple):
    rank: int
    host: str | None
    device: int | None


def check_launch(inputs: LaunchInputs) -> StageResult:
    findings = list(inputs.findings)
    table = _read_table(inputs.rank_table, findings) if inputs.rank_table else None
    environments = [*inputs.environments, *recorded_environments(inputs.recorded)]
    launches = [Settings(environment, table) for environment in environments]
    if table:
        findings += check_table(table)
    findings += _once_each([f for settings in launches for f in check_settings(settings)])
    findings += check_agreement(environments)
    if not inputs.rank_table and launches:
        findings += _table_not_at_hand(launches[0])
    placements = table.placements if table else ()
    return StageResult(
        worst_first(findings),
        [_variables_check(launches), _table_check(inputs.rank_table, table)],
        {
            "launch_variable": list(_variable_rows(launches)),
            "rank_placement": [PlacementRow(p.rank, p.host, p.device) for p in placements],
        },
    )


def _read_table(path: Path, findings: list[Finding]) -> RankTable | None:
    try:
        table = read_rank_table(path)
    except UnreadableFileError as error:
        findings.append(error.finding())
        return None
    if table.document.version == "1.1":
        message = f"{path} was not checked: version 1.1, for mixed clusters, has rules of its own."
        findings.append(NOT_CHECKED(message, advice="Check it on the cluster.", path=str(path)))
        return None
    return table


def _once_each(findings: list[Finding]) -> list[Finding]:
    """A fault in the launch script is in every host's environment, and is told once."""
    firsts: dict[str, Finding] = {}
    for finding in findings:
        firsts.setdefault(f"{finding.code} {finding.subject}", finding)
    return list(firsts.values())


def _table_not_at_hand(settings: Settings) -> Iterator[Finding]:
    name, environment = "RANK_TABLE_FILE", settings.environment
    if environment.kind != "current" and settings.valid.get(name):
        message = (
            f"The rank table was not checked. In {environment.source}, {settings.stated(name)}, "
            "which is not at hand here."
        )
        advice = "Put a copy of the table beside the environment, under the same name."
        yield NOT_CHECKED(message, advice=advice, variable=name)


def _variables_check(launches: Sequence[Settings]) -> Check:
    name = "launch variables"
    telling = [s for s in launches if s.stacks and not s.environment.is_blank]
    if not telling:
        cause = "no Rec SDK or HCCL variable is set" if launches else "no environment could be used"
        return Check(name, False, cause)
    stacks = " and ".join(sorted({stack for settings in telling for stack in settings.stacks}))
    note = f"{stacks}, in {some([settings.environment.source for settings in telling], 2)}"
    is_partial = all(settings.environment.kind == "recorded" for settings in telling)
    return Check(f"the few recorded {name}" if is_partial else name, True, note)


def _table_check(path: Path | None, table: RankTable | None) -> Check:
    if table:
        return Check("rank table", True, f"{counted(len(table.slots), 'rank')} in {path}")
    return Check("rank table", False, f"{path} could not be used" if path else "none is at hand")


def _variable_rows(launches: Sequence[Settings]) -> Iterator[VariableRow]:
    """One for each variable of the stacks in use whose value is known."""
    for name, variable in VARIABLES.items():
        sources = [
            settings.environment
            for settings in launches
            if variable.stack in settings.stacks and not settings.environment.is_blank
        ]
        setters = [environment for environment in sources if name in environment.values]
        if setters:
            values = dict.fromkeys(environment.effective(name) for environment in setters)
            # The environment may hold bytes that are no text, and SQLite takes only text.
            value = some(list(values)).encode(errors="replace").decode()
            shown = None if WITHHELD in values else value
            is_default = shown is not None and shown == variable.default
            yield VariableRow(name, shown, variable.default, is_default, setters[0].source)
        elif variable.default is not None and any(each.lacks(name) for each in sources):
            yield VariableRow(name, variable.default, variable.default, True, "default")

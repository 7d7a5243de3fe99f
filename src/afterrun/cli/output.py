"""What commands print, for people or as JSON. Text from users' files is shown, never obeyed."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from afterrun.cli.options import Common
from afterrun.core.findings import SEVERITIES, Finding, status_of, summary_of, worst_first
from afterrun.core.results import Check

if TYPE_CHECKING:
    from rich.console import Console

    from afterrun.store.runs import Run

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold blue"}
_MOST_FINDINGS = 40


def plain(text: str) -> str:
    """Without the control characters by which text could steer a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def as_json(findings: Sequence[Finding], run_id: int | None = None) -> dict[str, Any]:
    ordered = [asdict(finding) for finding in worst_first(findings)]
    return {"status": status_of(findings), "run_id": run_id, "findings": ordered}


def run_as_json(run: "Run") -> dict[str, Any]:
    checks = [check._asdict() for check in run.checks]
    return {"job": run.job, **as_json(run.findings, run.run_id), "checks": checks}


def exit_status(findings: Iterable[Finding], common: Common) -> int:
    failing = SEVERITIES[SEVERITIES.index(common.fail_on) :]
    return int(any(finding.severity in failing for finding in findings))


def console() -> "Console":
    from rich.console import Console

    made = Console(markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 10_000  # a pipe gets whole lines
    return made


def show_run(run: "Run", common: Common, *notes: str, **extra: Any) -> int:
    """Print a run. `notes` are last lines for people; `extra` are more keys for programs."""
    if common.json:
        print_json(run_as_json(run) | extra)
    else:
        show_findings(run.findings)
        print(*map(plain, [*_coverage(run.checks), headline(run), *notes]), sep="\n")
    return exit_status(run.findings, common)


def headline(run: "Run") -> str:
    return f"{run.job}, run {run.run_id}: {run.status} ({summary_of(run.findings)})."


def show_findings(findings: Sequence[Finding]) -> None:
    if not findings:
        return
    out = console()
    for finding in worst_first(findings)[:_MOST_FINDINGS]:
        out.print(f"{finding.severity}: {finding.code}", style=_STYLES[finding.severity])
        out.print(f"  {plain(finding.message)}", soft_wrap=True)
        out.print(f"  Next: {plain(finding.advice)}\n", style="dim", soft_wrap=True)
    if len(findings) > _MOST_FINDINGS:
        out.print(f"And {len(findings) - _MOST_FINDINGS:,} more. --json lists them all.\n")


def show_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.table import Table

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(columns):
        is_numeric = all(isinstance(row[index], int | float | None) for row in rows)
        table.add_column(plain(name), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console().print(table)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) >= 1 else f"{value:.3g}"
    return "" if value is None else plain(str(value))


def _coverage(checks: Sequence[Check]) -> list[str]:
    lines = []
    if made := [check.name for check in checks if check.is_made]:
        lines.append(f"Checked: {', '.join(made)}.")
    if unmade := [f"{check.name} ({check.note})" for check in checks if not check.is_made]:
        lines.append(f"Not checked: {'; '.join(unmade)}.")
    return lines

"""The tables of variables and rules in docs/launch.md, made from their declarations."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from afterrun.launch import variable_rules
from afterrun.launch.check import TABLE_RULES
from afterrun.launch.rules import Rule
from afterrun.launch.variables import CONSEQUENCES, VARIABLES, Stack

_IDENTIFIER = re.compile(r"\b[A-Za-z]+(?:_[A-Za-z0-9]+)+\b")


def launch_rules() -> str:
    sections = [
        *map(_variables, CONSEQUENCES),
        _rules("Rules between variables", variable_rules.RULES),
        _rules("Rules for rank tables", TABLE_RULES),
    ]
    return "\n\n".join(sections)


def _variables(stack: Stack) -> str:
    rows = (
        (f"`{v.name}`", _default(v.default), _marked(v.allowed.text), v.meaning)
        for v in VARIABLES.values()
        if v.stack == stack
    )
    table = _table(("Variable", "Default", "Allowed", "Meaning"), rows)
    return f"### {stack} variables\n\nWith any other value, {CONSEQUENCES[stack]}\n\n{table}"


def _default(value: str | None) -> str:
    return "none" if value is None else f"`{value}`" if value else "empty"


def _rules(title: str, rules: Sequence[Rule[Any, Any]]) -> str:
    rows = (
        (f"`{rule.name}`", rule.code.severity, _marked(rule.requirement), _marked(rule.consequence))
        for rule in rules
    )
    return f"### {title}\n\n{_table(('Rule', 'Severity', 'Requirement', 'Why'), rows)}"


def _marked(text: str) -> str:
    return _IDENTIFIER.sub(r"`\g<0>`", text)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))

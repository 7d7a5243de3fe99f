"""The tables of variables and rules in docs/launch.md, made from their declarations."""

import re
from collections.abc import Sequence
from typing import Any

from afterrun.launch import variable_rules
from afterrun.launch.check import TABLE_RULES
from afterrun.launch.rules import Rule
from afterrun.launch.variables import CONSEQUENCES, VARIABLES, Stack
from scripts.markdown import table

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
    listed = table(("Variable", "Default", "Allowed", "Meaning"), rows)
    return f"### {stack} variables\n\nWith any other value, {CONSEQUENCES[stack]}\n\n{listed}"


def _default(value: str | None) -> str:
    return "none" if value is None else f"`{value}`" if value else "empty"


def _rules(title: str, rules: Sequence[Rule[Any, Any]]) -> str:
    rows = (
        (f"`{rule.name}`", rule.code.severity, _marked(rule.requirement), _marked(rule.consequence))
        for rule in rules
    )
    return f"### {title}\n\n{table(('Rule', 'Severity', 'Requirement', 'Why'), rows)}"


def _marked(text: str) -> str:
    return _IDENTIFIER.sub(r"`\g<0>`", text)

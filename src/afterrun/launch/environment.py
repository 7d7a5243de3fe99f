"""Reading an environment. Environments hold secrets, so only known variables' values are kept."""

import os
import re
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from afterrun.core.errors import UnreadableFileError, reading
from afterrun.core.findings import some
from afterrun.core.limits import MIB
from afterrun.core.text import read_json, read_text
from afterrun.launch.env_syntax import Statement, statements
from afterrun.launch.variables import VARIABLES, meant_by

# Linux gives a process at most 6 MiB of arguments and variables; real ones have some hundreds.
MAX_ENVIRONMENT_BYTES = 8 * MIB
MAX_VARIABLES = 50_000

WITHHELD = "(not shown)"
_MAX_VALUE_CHARS = 4096
_RUNS_ON = re.compile(r"\0|[\r\n]\s*+\S|[\s;,]\w++=")

Kind = Literal["current", "saved", "recorded"]


@dataclass(frozen=True)
class Environment:
    """The known variables of one process.

    A capture records only some variables, so in a `recorded` one only those in `unset` are known
    to be absent. `computed` ones are left to a shell, and `unclear` ones stand in text that could
    not be read. `misspelt` maps a near miss to the name that was probably meant.
    """

    source: str
    kind: Kind
    values: Mapping[str, str]
    computed: Mapping[str, str]
    unclear: tuple[str, ...]
    unset: tuple[str, ...]
    misspelt: Mapping[str, str]
    is_blank: bool

    def lacks(self, name: str) -> bool:
        return name in self.unset

    def effective(self, name: str) -> str | None:
        """The value in force, in its plain spelling: the default if the variable is unset."""
        variable = VARIABLES[name]
        if name not in self.values:
            return variable.default if name in self.unset else None
        return variable.allowed.parse(self.values[name]) or self.values[name]


class _Metadata(msgspec.Struct):
    variables: dict[str, Any] | None = msgspec.field(default=None, name="ENV_VARIABLES")


def current_environment() -> Environment:
    found = (Statement("set", name, value) for name, value in os.environ.items())
    return _environment("the current environment", "current", found)


def read_environment(path: Path) -> Environment:
    """A saved environment, or the variables in a capture's `profiler_metadata.json`."""
    text = read_text(path, MAX_ENVIRONMENT_BYTES)
    with reading(path):
        if text.lstrip().startswith("{"):
            if (variables := read_json(path, _Metadata).variables) is not None:
                return _recorded(str(path), variables)
            cause = "it is JSON without ENV_VARIABLES"
        else:
            environment = _environment(str(path), "saved", statements(text))
            if not (environment.is_blank and re.search(r"^[ \t]*+[^#\s]", text, re.M)):
                return environment
            cause = "no line has the form NAME=value"
    raise UnreadableFileError(path, cause, "Save the environment with: env -0 > launch.env")


def recorded_environments(paths: Sequence[Path]) -> list[Environment]:
    """One for each different set of known variables that the captures' files recorded."""
    holders: dict[tuple[tuple[str, str], ...], list[Path]] = {}
    for path in paths:
        # Reporting a damaged capture is for the stage that reads captures.
        with suppress(UnreadableFileError):
            known = [(k, str(v)) for k, v in _recorded_in(path).items() if k in VARIABLES]
            if known:
                holders.setdefault(tuple(sorted(known)), []).append(path)
    return [_recorded(some(files, 1), dict(known)) for known, files in holders.items()]


def differing(environments: Sequence[Environment]) -> dict[str, list[Environment]]:
    """The variables that should be the same everywhere and are not, each with two witnesses."""
    witnesses = {}
    for name, variable in VARIABLES.items():
        by_value = {
            environment.effective(name): environment
            for environment in environments
            if name in environment.values or environment.lacks(name)
        }
        if len(by_value) > 1 and not variable.is_local:
            witnesses[name] = list(by_value.values())[:2]
    return witnesses


def _recorded_in(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".json":
        return read_json(path, _Metadata).variables or {}
    address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
    with (
        reading(path, sqlite3.Error, msgspec.DecodeError, TypeError),
        closing(sqlite3.connect(address, uri=True)) as db,
    ):
        # A view of that name could run for ever.
        is_table = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'META_DATA'"
        query = "SELECT value FROM META_DATA WHERE name = 'ENV_VARIABLES'"
        row = db.execute(is_table).fetchone() and db.execute(query).fetchone()
        return msgspec.json.decode(row[0], type=dict[str, Any]) if row else {}


def _recorded(source: str, variables: Mapping[str, Any]) -> Environment:
    """The profiler writes an empty string for a variable that was not set."""
    found = (Statement("set", name, str(value)) for name, value in variables.items() if value != "")
    unset = tuple(name for name in VARIABLES if variables.get(name) == "")
    return replace(_environment(source, "recorded", found), unset=unset, is_blank=not variables)


def _environment(source: str, kind: Kind, found: Iterable[Statement]) -> Environment:
    last: dict[str, Statement] = {}
    for statement in found:
        # Text that merely mentions a variable does not undo a clear assignment.
        if statement.effect != "unclear" or statement.name not in last:
            last[statement.name] = statement
        if len(last) > MAX_VARIABLES:
            raise ValueError(f"it sets more than the limit of {MAX_VARIABLES:,} variables")

    def known(effect: str) -> dict[str, str]:
        chosen = (last[name] for name in VARIABLES if name in last)
        return {name: _fit_to_show(name, value) for what, name, value in chosen if what == effect}

    unset = tuple(name for name in VARIABLES if name not in last or last[name].effect == "unset")
    guesses = ((name, meant_by(name)) for name in sorted(last) if name not in VARIABLES)
    misspelt = {name: meant for name, meant in guesses if meant and meant in unset}
    values, computed, unclear = known("set"), known("computed"), tuple(known("unclear"))
    return Environment(source, kind, values, computed, unclear, unset, misspelt, not last)


def _fit_to_show(name: str, value: str) -> str:
    """After a lost line end or a stray quote, a value runs on into other variables' values."""
    may_hold_equals = name == "RANK_TABLE_FILE" and value.endswith(".json")  # runs/lr=0.1/hccl.json
    if len(value) > _MAX_VALUE_CHARS or _RUNS_ON.search(value):
        return WITHHELD
    return WITHHELD if "=" in value and not may_hold_equals else value

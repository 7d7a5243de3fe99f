"""Choosing the environment and the rank table that stand for a job."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from afterrun.core.codes import AMBIGUOUS_INPUT
from afterrun.core.errors import UnreadableFileError
from afterrun.core.findings import Finding, some
from afterrun.core.scope import Scope
from afterrun.core.tree import Tree
from afterrun.launch.environment import (
    WITHHELD,
    Environment,
    current_environment,
    differing,
    read_environment,
)
from afterrun.launch.rank_table import USUAL_NAME, find_rank_tables, without_copies
from afterrun.launch.settings import Settings

_ENV_NAME = re.compile(r".*\.env|env\.txt", re.I)


@dataclass(frozen=True)
class LaunchInputs:
    """What the launch check works on. `findings` are those of choosing it.

    Several `environments` are those of one launch's hosts or processes.
    """

    files: tuple[Path, ...]
    rank_table: Path | None
    environments: tuple[Environment, ...]
    recorded: tuple[Path, ...] = ()
    findings: tuple[Finding, ...] = ()


def find_launch(
    tree: Tree,
    *,
    env_file: Path | None = None,
    rank_table: Path | None = None,
    recorded: Sequence[Path] = (),
) -> LaunchInputs | None:
    """A job's launch input, if any. `recorded` are captures' files that may hold variables."""
    findings = [
        error.finding()
        for error in tree.refused
        if (not env_file and _ENV_NAME.fullmatch(error.path.name))
        or (not rank_table and USUAL_NAME.fullmatch(error.path.name))
    ]
    env_files = [env_file] if env_file else list(tree.files(_ENV_NAME))
    environments = _read_all(env_files, tree.scope, findings)
    if not env_file:
        environments = _of_one_launch(environments, findings)
    bases = [*(Path(environment.source).parent for environment in environments[:1]), tree.root]
    pointers = [] if rank_table else list(filter(tree.scope.allows, _pointers(environments, bases)))
    tables = [rank_table] if rank_table else _job_tables(tree, environments, pointers)
    if len(tables) > 1:
        message = f"Several rank tables were found, so none was used: {some(tables)}."
        findings.append(AMBIGUOUS_INPUT(message, paths=[str(path) for path in tables]))
    try:
        chosen = tree.scope.file(tables[0]) if len(tables) == 1 else None
    except UnreadableFileError as error:
        chosen = None
        findings.append(error.finding())
    if not (environments or chosen or recorded or findings):
        return None
    # Only the named files have not been through the scope yet.
    files = [*filter(tree.scope.allows, [*env_files, *tables]), *pointers, *recorded]
    return LaunchInputs(
        tuple(dict.fromkeys(files)), chosen, tuple(environments), tuple(recorded), tuple(findings)
    )


def named_launch(env_file: Path | None, rank_table: Path | None) -> LaunchInputs:
    """The files that the user named. Without `env_file`, the current environment is checked."""
    env_file, rank_table = _named(env_file), _named(rank_table)
    findings: list[Finding] = []
    environments = _read_all([env_file], Scope(), findings) if env_file else [current_environment()]
    if rank_table:
        pointers = [rank_table]
    else:
        pointers = _pointers(environments, [env_file.parent if env_file else Path.cwd()])
        # The copy of a table that lay elsewhere on the training host.
        pointers += [env_file.parent / path.name for path in pointers if env_file]
    files = tuple(dict.fromkeys([*([env_file] if env_file else []), *pointers]))
    chosen = next(filter(os.path.isfile, pointers), None)
    return LaunchInputs(files, chosen, tuple(environments), findings=tuple(findings))


def _named(path: Path | None) -> Path | None:
    """A path that names no file is a wrong call, and no finding about the job."""
    if path and not os.path.isfile(path):
        cause = "it is not a regular file" if os.path.exists(path) else "no such file"
        raise UnreadableFileError(path, cause, "Check the path.")
    return path and path.absolute()


def _read_all(paths: list[Path], scope: Scope, findings: list[Finding]) -> list[Environment]:
    environments = []
    for path in paths:
        try:
            environments.append(read_environment(scope.file(path)))
        except UnreadableFileError as error:
            findings.append(error.finding())
    return environments


def _of_one_launch(found: list[Environment], findings: list[Finding]) -> list[Environment]:
    """Files that say nothing of the launch do not compete, nor do those of one launch's hosts."""
    telling = (
        [each for each in found if Settings(each, None).stacks or each.unclear]
        or [each for each in found if each.values or each.computed or each.misspelt]
        or found[:1]
    )
    if names := differing(telling):
        paths = [environment.source for environment in telling]
        message = (
            f"Several saved environments were found, so none was checked: {some(paths)}. "
            f"They differ in {some(list(names))}, which all hosts of one launch should share."
        )
        findings.append(AMBIGUOUS_INPUT(message, paths=paths))
        return []
    return telling


def _pointers(environments: list[Environment], bases: list[Path]) -> list[Path]:
    """Where RANK_TABLE_FILE may lead. Of a path that a shell computes, only the name is known."""
    for environment in environments[:1]:
        computed = Path(environment.computed.get("RANK_TABLE_FILE", "")).name
        value = environment.values.get("RANK_TABLE_FILE", computed)
        if value not in ("", WITHHELD):
            return [base / value for base in bases]
    return []


def _job_tables(tree: Tree, environments: list[Environment], pointers: list[Path]) -> list[Path]:
    """The file that is pointed to, or else those of its name, or else all that can be found."""
    if pointed := next(filter(os.path.isfile, pointers), None):
        return [pointed]
    for pointer in _pointers(environments, [tree.root]):
        if namesakes := list(tree.files(re.compile(re.escape(pointer.name)))):
            return without_copies(namesakes)
    return find_rank_tables(tree)

"""Databases of msmonitor, which record when each operator ran and little more."""

import re
from collections.abc import Iterator
from dataclasses import replace

from afterrun.core.errors import UnreadableFileError
from afterrun.core.tree import Tree
from afterrun.profiles import databases
from afterrun.profiles.ascend_names import time_in_name
from afterrun.profiles.ascend_results import Results, read_results
from afterrun.profiles.ascend_task_db import host_and_groups
from afterrun.profiles.model import Capture, Format, RankFacts, Source
from afterrun.profiles.shard import RankWriter

_NAME = re.compile(r"msmonitor_\d+_\d{14,}_(-1|\d{1,9})\.db")


def _find(tree: Tree) -> Iterator[Source]:
    return (Source("msmonitor", path, (path,)) for path in tree.files(_NAME))


def _describe(source: Source) -> Capture:
    rank = int(source.path.stem.rpartition("_")[2])
    capture = Capture(source, rank, "db", time_in_name(source.path.name))
    if rank >= 0:
        return capture
    try:
        with databases.opened(source.path) as (connection, tables):
            facts = host_and_groups(connection, tables)
    except UnreadableFileError as error:
        return replace(capture, rank=None, damage=error.finding())
    return replace(
        capture, rank=None, host=facts.host, host_uid=facts.host_uid, device=facts.device
    )


def _read(capture: Capture, writer: RankWriter) -> RankFacts:
    return read_results(Results(task_db=capture.source.path), writer)


FORMAT = Format(("msmonitor",), "msmonitor_*.db", _find, _describe, _read, is_fallback=True)

"""Finding a job's captures, and settling which of them are to be read."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast, get_args

from afterrun.core.errors import AfterrunError, UnreadableFileError
from afterrun.core.findings import Finding, counted, named, some, spans
from afterrun.launch.rank_table import RankTable, read_rank_table
from afterrun.profiles import codes
from afterrun.profiles.choice import EARLIER, FOREIGN, NO_RANK, OTHER_JOB, Choice, choose
from afterrun.profiles.formats import format_of
from afterrun.profiles.model import Capture, Mode, Source

# Words in the name of one of msprof-analyze's recipes -> our nearest answer to its question.
_NEAREST = {
    "slow|bottleneck": "`afterrun analyze` names slow ranks and links in every run",
    "compare": "`afterrun compare A B` sets two runs side by side",
    "matrix|link": "the `links` view has the link matrix; see `afterrun query`",
    "group|map|pair": "the `comm_groups` and `group_members` views; see `afterrun query`",
    "hccl|communication": "the `comm_summary` and `comm_ops` views; see `afterrun query`",
    "": "`afterrun report` and the `step_times` view show where step time goes",
}


@dataclass(frozen=True)
class Selection:
    """What of the captures to analyse; by default, all."""

    mode: Mode = "all"
    ranks: tuple[int, ...] = ()
    step: int | None = None


def checked_mode(mode: str) -> Mode:
    modes = get_args(Mode)
    if mode in modes:
        return cast(Mode, mode)
    nearest = next(text for words, text in _NEAREST.items() if re.search(words, mode))
    raise AfterrunError(f"There is no mode {mode!r}, only {', '.join(modes)}. Nearest: {nearest}.")


@dataclass(frozen=True)
class ProfileInputs:
    root: Path
    sources: tuple[Source, ...]
    rank_table: Path | None = None
    selection: Selection = Selection()

    @property
    def files(self) -> tuple[Path, ...]:
        captured = (path for source in self.sources for path in source.files)
        return (*captured, *filter(None, [self.rank_table]))


@dataclass(frozen=True)
class Roster:
    """The verdict on each capture, and what the job is known to consist of."""

    choices: tuple[Choice, ...]
    rank_table: RankTable | None

    @cached_property
    def chosen(self) -> Mapping[int, Capture]:
        captures = (choice.capture for choice in self.choices if choice.is_chosen)
        return {capture.rank: capture for capture in captures if capture.rank is not None}

    @property
    def variable_files(self) -> tuple[Path, ...]:
        """Where the chosen captures may have recorded launch variables."""
        return tuple(filter(None, (capture.variable_file for capture in self.chosen.values())))

    @property
    def world_size(self) -> int | None:
        recorded = max((capture.world_size or 0 for capture in self.chosen.values()), default=0)
        listed = len(self.rank_table.placements) if self.rank_table else 0
        # A table that lacks a profiled rank is not this job's whole table.
        return recorded or (listed if listed > max(self.chosen, default=-1) else None)


def take_roster(inputs: ProfileInputs) -> Roster:
    table = None
    with suppress(UnreadableFileError):  # the launch check reports it
        table = read_rank_table(inputs.rank_table) if inputs.rank_table else None
    captures = [format_of(source).describe(source) for source in inputs.sources]
    return Roster(tuple(choose(captures)), table)


def readable(roster: Roster, inputs: ProfileInputs) -> dict[int, Capture]:
    """The chosen captures that have results and were asked for. Raises if there are none."""
    parsed = {rank: c for rank, c in roster.chosen.items() if c.form != "unparsed"}
    if not parsed:
        causes = [f" {cause.message} {cause.advice}" for cause in roster_findings(roster)]
        raise AfterrunError(f"No profiles to analyse in {inputs.root}.{''.join(causes[:3])}")
    wanted = set(inputs.selection.ranks) or set(parsed)
    if wanted.isdisjoint(parsed):
        advice = f"Choose among {spans(parsed)}."
        raise AfterrunError(f"No capture of {named('rank', wanted)} in {inputs.root}. {advice}")
    return {rank: capture for rank, capture in parsed.items() if rank in wanted}


def roster_findings(roster: Roster) -> Iterator[Finding]:
    def passed_over(reason: str) -> list[str]:
        return [str(c.capture.source.path) for c in roster.choices if c.reason.startswith(reason)]

    if unparsed := {r: c for r, c in roster.chosen.items() if c.form == "unparsed"}:
        where = some([capture.source.path for capture in unparsed.values()], 2)
        message = f"The latest capture of {named('rank', unparsed)} has not been parsed: {where}."
        yield codes.UNPARSED_CAPTURE(message, ranks=sorted(unparsed))
    nameless = [choice.capture for choice in roster.choices if choice.reason == NO_RANK]
    yield from (capture.damage for capture in nameless if capture.damage)
    nameless = [capture for capture in nameless if not capture.damage]
    if raw := [str(capture.source.path) for capture in nameless if capture.form == "unparsed"]:
        message = f"{counted(len(raw), 'capture')} of unknown rank not yet parsed: {some(raw, 2)}."
        yield codes.UNPARSED_CAPTURE(message, paths=raw)
    if paths := [str(capture.source.path) for capture in nameless if capture.form != "unparsed"]:
        message = f"Left out {counted(len(paths), 'capture')} of unknown rank: {some(paths, 2)}."
        yield codes.UNKNOWN_RANK(message, paths=paths)
    if paths := passed_over(OTHER_JOB):
        message = f"Left out {counted(len(paths), 'capture')} of another job: {some(paths, 2)}."
        yield codes.SEVERAL_JOBS(message, paths=paths)
    yield from _other_folders(roster)


def _other_folders(roster: Roster) -> Iterator[Finding]:
    """Captures of the same shape that lie apart from the chosen ones may be another job's."""
    if not roster.chosen:
        return
    home = Path(
        os.path.commonpath([capture.source.path.parent for capture in roster.chosen.values()])
    )
    apart = [
        choice
        for choice in roster.choices
        if not choice.reason.startswith(FOREIGN)
        and not choice.capture.source.path.is_relative_to(home)
    ]
    if apart:
        folders = sorted({str(choice.capture.source.path.parent) for choice in apart})
        message = (
            f"Analysed {home}, and left out {counted(len(apart), 'capture')} in {some(folders, 3)}."
        )
        is_earlier = all(choice.reason.startswith(EARLIER) for choice in apart)
        yield (codes.EARLIER_CAPTURES if is_earlier else codes.SEVERAL_JOBS)(message, paths=folders)


def least_world_size(roster: Roster, highest_named: int = -1) -> int:
    """How many ranks the job has at least. Those of its earlier profilings count too."""
    own = (c.capture.rank for c in roster.choices if not c.reason.startswith(FOREIGN))
    highest = max((rank for rank in own if rank is not None), default=-1)
    return max(roster.world_size or 0, highest + 1, highest_named + 1)


def missing_ranks(roster: Roster, numbered: int, least: int = 0) -> Iterator[Finding]:
    """`numbered` ranks are known to exist by number; link positions show `least` in all."""
    missing = sorted(set(range(numbered)) - set(roster.chosen))
    total = max(numbered, least)
    count = total - len(roster.chosen)
    if count <= 0:
        return
    size = f"{total:,}" if roster.world_size == total else f"at least {total:,}"
    message = f"Only {len(roster.chosen):,} of {size} ranks have a capture."
    if missing:
        message += f" Missing: {named('rank', missing)}."
    passed_over = {choice.capture.rank for choice in roster.choices}
    if stale := [rank for rank in missing if rank in passed_over]:
        message += (
            f" For {named('rank', stale)} there are only captures of an earlier profiling or job."
        )
    if count > len(missing):
        message += (
            f" Link positions show at least {count - len(missing):,} more, of unknown number."
        )
    yield codes.MISSING_RANKS(message, ranks=missing, least_count=count)

"""Traces of torch.profiler: a file for each rank and profiling cycle, plain or gzipped."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from afterrun.core.errors import UnreadableFileError, reading
from afterrun.core.tree import Tree
from afterrun.profiles.model import Capture, Format, RankFacts, Source
from afterrun.profiles.shard import RankWriter
from afterrun.profiles.torch_records import Event, Header, header_of, step_of
from afterrun.profiles.trace_events import stream_events

_SMALL_BYTES = 128 * 1024  # such a file is described from all of its events
_PLAUSIBLE_S = (1.4e9, 4.1e9)  # from 2014 to 2099

_MARKER = re.compile(
    r'"(distributedInfo|deviceProperties|baseTimeNanoseconds)"\s*:'
    r'|\A(?=.*"traceEvents")'
    r'(?=.*("schemaVersion"|"cat"\s*:\s*"(cpu_op|user_annotation|cuda_runtime|python_function)"))',
    re.DOTALL,
)
_NAMED_AS_TRACE = re.compile(r"(.*?)(?:\.(\d{10})(\d{0,9}))?\.pt\.trace\.json(?:\.gz)?", re.I)
_RANK_IN_NAME = re.compile(r"(?<![a-z])rank[-_]?(\d{1,6})(?!\d)", re.I)


def _find(tree: Tree) -> Iterator[Source]:
    """By content. A file that is only named like a trace counts too: its damage must be told."""

    def pattern(path: Path) -> tuple[Path, str]:
        return path.parent, re.sub(r"\d+", "0", path.name)

    patterns = set(map(pattern, tree.json_files(_MARKER)))
    paths = set(tree.files(_NAMED_AS_TRACE))
    for folder in {folder for folder, _ in patterns}:
        beside = (folder / name for name in tree.folders[folder].files)
        paths.update(path for path in beside if pattern(path) in patterns)
    return (Source("torch", path, (path,)) for path in sorted(paths))


@dataclass
class _Seen:
    """What has been learnt of a trace, up to any damage."""

    keys: dict[str, Any] = field(default_factory=dict)
    first: Event | None = None  # of those with a time
    steps: frozenset[int] = frozenset()


def _describe(source: Source) -> Capture:
    """A damaged trace keeps its place among the others, so that no older one stands in for it."""
    path, seen, header, damage = source.path, _Seen(), Header(), None
    try:
        with reading(path):
            _skim(path, seen)
            header = header_of(seen.keys)
    except UnreadableFileError as error:
        damage = error.finding()
        with suppress(ValueError):
            header = header_of(seen.keys)
    rank = header.distributed.rank
    if rank is None and damage and (found := _RANK_IN_NAME.search(path.name)):
        rank = int(found[1])
    named, first = _NAMED_AS_TRACE.fullmatch(path.name), seen.first
    return Capture(
        source,
        rank,
        "text",
        named_at_s=_plausible(float(f"{named[2]}.{named[3]}")) if named and named[2] else None,
        ended_at_s=_time_s(header, first) if first else None,
        steps=seen.steps,
        world_size=header.distributed.world_size or None,
        host=header.host_name or (_host_in(named[1], first) if named and first else None),
        damage=damage if rank is None else None,
    )


def _skim(path: Path, seen: _Seen) -> None:
    """A large trace is left once it has told its rank, though its steps lie all over the file."""
    is_large, steps = path.stat().st_size > _SMALL_BYTES, set[int]()
    with closing(stream_events(path, Event, seen.keys)) as batches:
        for events in batches:
            seen.first = seen.first or next((event for event in events if event.ts), None)
            if is_large and seen.first and "distributedInfo" in seen.keys:
                return
            steps.update(step for step in map(step_of, events) if step is not None)
    seen.steps = frozenset(steps)


def _time_s(header: Header, event: Event) -> float | None:
    """A moment in the recording, which tells cycles apart as well as its end would."""
    with suppress(OverflowError):
        since_base_s = (event.ts or 0) / 1e6
        return _plausible(since_base_s) or _plausible(header.base_time_ns / 1e9 + since_base_s)
    return None


def _plausible(time_s: float) -> float | None:
    return time_s if _PLAUSIBLE_S[0] < time_s < _PLAUSIBLE_S[1] else None


def _host_in(worker: str, event: Event) -> str | None:
    """By default a worker is named `HOST_PID`. The pid shows whether this one is."""
    host, _, pid = worker.rpartition("_")
    return host if host and pid == str(event.pid) and not _RANK_IN_NAME.search(worker) else None


def _read(capture: Capture, writer: RankWriter) -> RankFacts:
    from afterrun.profiles.torch_rows import read_trace  # brings numpy, which only workers need

    with writer.part(capture.source.path):
        return read_trace(capture.source.path, writer)
    return RankFacts()


FORMAT = Format(("torch",), "torch.profiler traces (*.json, *.json.gz)", _find, _describe, _read)

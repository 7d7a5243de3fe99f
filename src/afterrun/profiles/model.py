"""What every reader produces. The named tuples are rows of the store's tables of like name."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from afterrun.core.findings import Finding
from afterrun.core.tree import Tree

if TYPE_CHECKING:
    from afterrun.profiles.shard import RankWriter

Mode = Literal["all", "communication_time", "communication_matrix"]
Form = Literal["text", "db", "unparsed"]


@dataclass(frozen=True)
class Source:
    """A capture as the folder's listing shows it. `files` are all that its reader may open."""

    format: str
    path: Path
    files: tuple[Path, ...]

    def file(self, *names: str) -> Path | None:
        """The first of its files that has one of these names."""
        return next((path for path in self.files if path.name in names), None)

    def matching(self, name: re.Pattern[str]) -> list[Path]:
        return [path for path in self.files if name.fullmatch(path.name)]


@dataclass(frozen=True)
class Capture:
    """A capture with what can be learnt of it cheaply: enough to choose among several."""

    source: Source
    rank: int | None
    form: Form
    named_at_s: float | None = None  # the time in its name, read as UTC: its zone is unknown
    ended_at_s: float | None = None  # the time that the profiler recorded, since the epoch
    steps: frozenset[int] = frozenset()
    world_size: int | None = None
    layout: Mapping[str, int | bool] | None = None  # parallel sizes, under Megatron's names
    launch_id: str | None = None  # the same on all ranks of one launch
    host: str | None = None
    host_uid: str | None = None
    device: int | None = None
    variable_file: Path | None = None  # may hold the launch variables that it recorded
    damage: Finding | None = None  # what kept its rank from being read


@dataclass(frozen=True)
class Group:
    """A communication group as the job's metadata describes it; `ranks` ascend, or are empty."""

    key: str
    group_id: str | None
    parallel_name: str | None
    ranks: tuple[int, ...]


@dataclass(frozen=True)
class RankFacts:
    """What a reader learnt beside the rows."""

    host: str | None = None
    host_uid: str | None = None
    device: int | None = None
    profiler_version: str | None = None
    framework_version: str | None = None
    groups: tuple[Group, ...] = ()
    steps: frozenset[int] = frozenset()
    transports: tuple[str, ...] = ()  # those that the profiler lists, used or not
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Format:
    """One kind of capture.

    `find` goes by the listing alone. `describe` reads little. `read` runs in a worker, and puts
    each file's rows inside `writer.part(path)`, so that one damaged file costs no other.
    """

    names: tuple[str, ...]  # those that its sources go by
    looks_like: str
    find: Callable[[Tree], Iterable[Source]]
    describe: Callable[[Source], Capture]
    read: Callable[[Capture, "RankWriter"], RankFacts]
    is_fallback: bool = False  # whether it counts only in a folder with no other kind


class StepTime(NamedTuple):
    step: int | None
    device: int | None = None
    duration_us: float | None = None
    computing_us: float | None = None
    exposed_communication_us: float | None = None
    overlapped_us: float | None = None
    communication_us: float | None = None
    free_us: float | None = None
    stage_us: float | None = None
    bubble_us: float | None = None
    exposed_without_receive_us: float | None = None
    preparing_us: float | None = None
    interval_us: float | None = None
    forward_backward_us: float | None = None
    tail_us: float | None = None
    transit_us: float | None = None
    wait_us: float | None = None
    is_warm_up: bool | None = None


def step_from_totals(
    step: int | None, computing_us: float, communication_us: float, exposed_us: float,
    free_us: float, bubble_us: float,
) -> StepTime:  # fmt: skip
    duration_us = computing_us + exposed_us + free_us
    return StepTime(
        step,
        duration_us=duration_us,
        computing_us=computing_us,
        exposed_communication_us=exposed_us,
        overlapped_us=communication_us - exposed_us,
        communication_us=communication_us,
        free_us=free_us,
        stage_us=duration_us - bubble_us,
        bubble_us=bubble_us,
        exposed_without_receive_us=exposed_us - bubble_us,
    )


class Series(NamedTuple):
    """What a run of operators has in common. `RankWriter.series` gives it a number."""

    step: int | None
    group_key: str | None
    op_kind: str
    is_p2p: bool


class Op(NamedTuple):
    series: int
    op_index: int
    op_name: str
    sequence: int | None = None
    start_us: float | None = None
    elapse_ms: float | None = None
    transit_ms: float | None = None
    wait_ms: float | None = None
    synchronization_ms: float | None = None
    idle_ms: float | None = None
    payload_mb: float | None = None
    stream: int | None = None
    peer_rank: int | None = None


class OpTraffic(NamedTuple):
    series: int
    op_index: int
    transport: str
    packet_mb: float
    packet_count: int
    packet_ms: float
    size_mb: float | None
    transit_ms: float | None
    large_packet_ratio: float | None


class Link(NamedTuple):
    step: int | None
    group_key: str | None
    is_p2p: bool
    op_kind: str
    entry: str
    is_pick: bool
    op_name: str | None
    src_position: int
    dst_position: int
    transport: str
    size_mb: float | None
    transit_ms: float | None

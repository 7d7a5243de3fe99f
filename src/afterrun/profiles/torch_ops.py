"""The communication operators in a torch.profiler trace: NCCL's kernels and gloo's spans."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from afterrun.profiles.torch_groups import Groups, ProcessGroup
from afterrun.profiles.torch_records import Arguments, kind_of
from afterrun.profiles.torch_timeline import GROUP_LABEL, Span, Timeline, Track, tracks_by_thread

Floats = NDArray[np.float64]

P2P_KINDS = ("send", "receive", "batchsendrecv")

_PEER_ARGUMENT = 2  # of `c10d::send` and `c10d::recv_`: a position in the group


class Operator(NamedTuple):
    launched_us: float
    start_us: float
    duration_us: float
    name: str
    kind: str
    group: ProcessGroup | None
    payload_mb: float | None
    stream: int | None
    sequence: int | None = None
    peer_rank: int | None = None


class Launches:
    """When the host launched each kernel, by the correlation id that the two share."""

    def __init__(self, timeline: Timeline) -> None:
        rows = np.frombuffer(timeline.launches).reshape(-1, 3)
        self._rows = rows[np.argsort(rows[:, 0], kind="stable")]

    def of(self, ids: Floats, starts_us: Floats) -> tuple[Floats, Floats]:
        """The time of each launch, and its thread where the launch itself was recorded.

        Ids rise with time. So a launch that was lost came just after the one with the id below,
        and one below all others came before the recording began.
        """
        if not len(self._rows):
            return starts_us, np.full(len(ids), np.nan)
        below = np.searchsorted(self._rows[:, 0], ids, side="right") - 1
        found_ids, times_us, threads = self._rows[below].T
        times_us = np.where(ids < 0, starts_us, np.where(below < 0, -np.inf, times_us))
        return times_us, np.where((found_ids == ids) & (ids >= 0), threads, np.nan)


def operators(timeline: Timeline, launches: Launches, groups: Groups) -> list[Operator]:
    """In the order of their launch, which is the same on all members of a group."""
    found = [*_nccl(timeline, launches, groups), *_gloo(timeline, groups)]
    return sorted(found, key=lambda op: (op.launched_us, op.start_us))


def _nccl(timeline: Timeline, launches: Launches, groups: Groups) -> Iterator[Operator]:
    kernels = timeline.nccl_kernels
    annotations = tracks_by_thread(timeline.named("nccl:"))
    records = tracks_by_thread(timeline.named("record_param_comms"))
    times_us, threads = launches.of(
        np.array([kernel.arguments.correlation for kernel in kernels], float),
        np.array([kernel.start_us for kernel in kernels], float),
    )
    for kernel, time_us, thread in zip(kernels, times_us.tolist(), threads.tolist(), strict=True):
        told, annotation = kernel.arguments, None
        if not np.isnan(thread):
            annotation = annotations[int(thread)].around(time_us)
            if not told.collective and (record := records[int(thread)].around(time_us)):
                told = record.arguments
        # The kernel's own name comes last, since an all-to-all runs as `SendRecv`.
        name = kernel.name.partition("(")[0]
        names = (told.collective or "", annotation.name if annotation else "", name)
        payload_mb = told.payload_mb if told.collective else None
        if payload_mb is None and annotation:
            payload_mb = annotation.arguments.payload_mb
        yield Operator(
            time_us,
            kernel.start_us,
            kernel.duration_us,
            name,
            next(filter(None, map(kind_of, names)), "unknown"),
            groups.of_kernel(told),
            payload_mb,
            _stream(kernel),
            told.sequence,
            told.src_rank if told.dst_rank is None else told.dst_rank,
        )


def _gloo(timeline: Timeline, groups: Groups) -> Iterator[Operator]:
    def operator(span: Span, launched_us: float, group: ProcessGroup | None) -> Operator:
        what = (span.name, kind_of(span.name) or "unknown", group, span.arguments.payload_mb)
        return Operator(launched_us, span.start_us, span.duration_us, *what, _stream(span))

    collectives, p2p = _split(timeline.named("gloo:"))
    calls, p2p_calls = _split(timeline.named("c10d::"))
    labels = Track(timeline.named(GROUP_LABEL))
    of_thread = groups.of_gloo_threads(collectives, labels)
    # A collective can wait for a free thread until the next step. No id ties it to its call.
    is_paired = len(calls) == len(collectives) and all(
        call.start_us <= span.start_us for call, span in zip(calls, collectives, strict=True)
    )
    for span, launch in zip(collectives, calls if is_paired else collectives, strict=True):
        yield operator(span, launch.start_us, of_thread.get(span.thread))

    callers = tracks_by_thread(p2p_calls)
    for span in p2p:
        group = groups.of_gloo_p2p(labels.around(span.start_us))
        call = callers[span.thread].around(span.start_us)
        position = _peer_position(call.arguments) if call and "any" not in call.name else None
        peer_rank = None if position is None else groups.gloo_peer(group, position)
        yield operator(span, span.start_us, group)._replace(peer_rank=peer_rank)


def _split(spans: list[Span]) -> tuple[list[Span], list[Span]]:
    """The collectives, and the sends and receives."""
    return (
        [span for span in spans if kind_of(span.name) not in P2P_KINDS],
        [span for span in spans if kind_of(span.name) in P2P_KINDS],
    )


def _peer_position(call: Arguments) -> int | None:
    value = str(call.values[_PEER_ARGUMENT]) if len(call.values) > _PEER_ARGUMENT else ""
    return int(value) if value.isdecimal() else None


def _stream(span: Span) -> int | None:
    return span.thread if isinstance(span.thread, int) else None

"""One pass over a torch.profiler trace, which keeps what the rows are made of."""

import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from afterrun.profiles.torch_records import Arguments, Event, Header, Thread, header_of, step_of
from afterrun.profiles.trace_events import stream_events

GROUP_LABEL = "pg:"  # a span by which a job names the group of the calls inside it

_KERNELS = frozenset(("kernel", "Kernel"))
_LAUNCHES = frozenset(("cuda_runtime", "cuda_driver", "Runtime"))
_NCCL_KERNEL = re.compile(r"(void )?[nr]ccl")
_HOST_SPANS = ("ProfilerStep#", "nccl:", "gloo:", "c10d::", "record_param_comms", GROUP_LABEL)


class _Correlated(msgspec.Struct, gc=False):
    correlation: int = -1


_decode_correlated = msgspec.json.Decoder(list[_Correlated]).decode
_decode_arguments = msgspec.json.Decoder(Arguments).decode


class Span(NamedTuple):
    start_us: float
    duration_us: float
    name: str
    thread: Thread
    encoded: bytes = b"{}"

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us

    @property
    def arguments(self) -> Arguments:
        return _decode_arguments(self.encoded.decode(errors="replace"))


class Track:
    """Spans of one sort, to find the one that was open at some moment."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._spans = sorted(spans, key=lambda span: span.start_us)
        self._starts_us = [span.start_us for span in self._spans]

    def around(self, time_us: float) -> Span | None:
        index = bisect_right(self._starts_us, time_us) - 1
        return self._spans[index] if index >= 0 and time_us <= self._spans[index].end_us else None


def tracks_by_thread(spans: Iterable[Span]) -> dict[Thread, Track]:
    by_thread = defaultdict(list)
    for span in spans:
        by_thread[span.thread].append(span)
    return defaultdict(lambda: Track(()), {key: Track(own) for key, own in by_thread.items()})


@dataclass
class Timeline:
    """Launches and compute kernels are many, so each is three numbers in a flat array."""

    header: Header = field(default_factory=Header)
    steps: dict[int, Span] = field(default_factory=dict)
    host_spans: list[Span] = field(default_factory=list)
    nccl_kernels: list[Span] = field(default_factory=list)
    # The correlation id, the start and the duration.
    kernels: "array[float]" = field(default_factory=lambda: array("d"))
    # The correlation id, the start and the thread.
    launches: "array[float]" = field(default_factory=lambda: array("d"))
    devices: set[Thread] = field(default_factory=set)
    untimed_count: int = 0

    def named(self, *prefixes: str) -> list[Span]:
        """The host's spans whose names start so, earliest first."""
        spans = (span for span in self.host_spans if span.name.startswith(prefixes))
        return sorted(spans, key=lambda span: span.start_us)


def read_timeline(path: Path) -> Timeline:
    timeline = Timeline()
    keys: dict[str, Any] = {}
    for events in stream_events(path, Event, keys):
        # These three go over every event, and take most of the time that Python spends.
        _keep_kernels(timeline, [e for e in events if e.cat in _KERNELS])
        _keep_launches(timeline, [e for e in events if e.cat in _LAUNCHES])
        _keep_host_spans(timeline, [e for e in events if e.name.startswith(_HOST_SPANS)])
    timeline.header = header_of(keys)
    return timeline


def _keep_kernels(timeline: Timeline, events: list[Event]) -> None:
    events = _timed(timeline, events)
    timeline.devices.update([event.pid for event in events])
    for event, correlation in zip(events, _correlations(events), strict=True):
        if _NCCL_KERNEL.match(event.name):
            timeline.nccl_kernels.append(_span(event))
        else:
            timeline.kernels.extend((correlation, event.ts or 0, event.dur or 0))


def _keep_launches(timeline: Timeline, events: list[Event]) -> None:
    events = _timed(timeline, events)
    for event, correlation in zip(events, _correlations(events), strict=True):
        thread = event.tid if isinstance(event.tid, int) else -1
        timeline.launches.extend((correlation, event.ts or 0, thread))


def _keep_host_spans(timeline: Timeline, events: list[Event]) -> None:
    # A GPU annotation repeats a span of the host, and a flow has no duration.
    spans = [e for e in events if e.cat != "gpu_user_annotation" and e.dur is not None]
    for event in _timed(timeline, spans):
        if (step := step_of(event)) is None:
            timeline.host_spans.append(_span(event))
        elif timeline.steps.setdefault(step, span := _span(event)) is not span:
            raise ValueError(f"it holds step {step} twice, so it mixes several processes' events")


def _timed(timeline: Timeline, events: list[Event]) -> list[Event]:
    """Some releases of the profiler write zero for the times of many events."""
    timed = [event for event in events if event.ts and event.dur is not None and event.dur >= 0]
    timeline.untimed_count += len(events) - len(timed)
    return timed


def _correlations(events: list[Event]) -> list[int]:
    encoded = b"[%b]" % b",".join([event.args for event in events])
    return [arguments.correlation for arguments in _decode_correlated(encoded)]


def _span(event: Event) -> Span:
    # `bytes` copies: the undecoded arguments would keep their whole block of the file alive.
    return Span(event.ts or 0, event.dur or 0, event.name, event.tid, bytes(event.args))

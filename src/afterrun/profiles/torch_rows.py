"""A torch.profiler trace as rows: its operators, and where each step's time went."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from afterrun.core.findings import Finding, counted
from afterrun.profiles.codes import INCOMPLETE_CAPTURE
from afterrun.profiles.intervals import Spans, busy, covered_us
from afterrun.profiles.model import Op, RankFacts, Series, StepTime, step_from_totals
from afterrun.profiles.shard import RankWriter
from afterrun.profiles.torch_groups import Groups
from afterrun.profiles.torch_ops import P2P_KINDS, Floats, Launches, Operator, operators
from afterrun.profiles.torch_timeline import Timeline, read_timeline


def read_trace(path: Path, writer: RankWriter) -> RankFacts:
    """Damage raises `ValueError`."""
    try:
        timeline = read_timeline(path)
        launches, groups = Launches(timeline), Groups(timeline.header.distributed)
        ops = operators(timeline, launches, groups)
    except msgspec.DecodeError as error:
        raise ValueError(f"an event's arguments are not as expected: {error}") from error

    findings = tuple(_gaps(timeline, path, writer.rank))
    steps = _Steps(timeline)
    if writer.wants_ops:
        writer.add(Op, list(_op_rows(ops, steps, writer)))
    times = list(_step_times(timeline, launches, ops, steps))
    if findings:  # sums over what is left would pass for the whole
        times = [StepTime(time.step, duration_us=time.duration_us) for time in times]
    writer.add(StepTime, times)

    (device,) = timeline.devices if len(timeline.devices) == 1 else (None,)
    return RankFacts(
        device=device if isinstance(device, int) and 0 <= device < 1 << 16 else None,
        profiler_version=timeline.header.distributed.nccl_version,
        framework_version=timeline.header.torch_version,
        groups=groups.described,
        findings=findings,
    )


class _Steps:
    """The steps in the order of time. A trace that marks none is one step, with no number."""

    def __init__(self, timeline: Timeline) -> None:
        marked = sorted(timeline.steps.items(), key=lambda item: item[1].start_us)
        self.numbers: list[int | None] = [number for number, _ in marked] or [None]
        self.spans = [span for _, span in marked]

    def places(self, launched_us: Floats) -> NDArray[np.intp]:
        """For each launch, the index of its step; -1 before the first, their count after all."""
        if not self.spans:
            return np.zeros(len(launched_us), np.intp)
        edges_us = [*(span.start_us for span in self.spans), self.spans[-1].end_us]
        return np.searchsorted(edges_us, launched_us, side="right") - 1

    def split(self, launched_us: Floats, starts_us: Floats, durations_us: Floats) -> list[Spans]:
        """The spans launched before the first step, and then those of each step."""
        places = self.places(launched_us)
        order = np.argsort(places, kind="stable")
        spans = np.column_stack([starts_us, starts_us + durations_us])[order]
        return np.split(spans, np.searchsorted(places[order], range(len(self.numbers) + 1)))[:-1]


def _op_rows(ops: list[Operator], steps: _Steps, writer: RankWriter) -> Iterator[Op]:
    numbers = dict(enumerate(steps.numbers))
    places = steps.places(np.array([op.launched_us for op in ops])).tolist()
    for index, (op, place) in enumerate(zip(ops, places, strict=True)):
        group_key = op.group.described.key if op.group else None
        series = Series(numbers.get(place), group_key, op.kind, op.kind in P2P_KINDS)
        yield Op(
            writer.series(series),
            index,
            op.name,
            op.sequence,
            op.start_us,
            op.duration_us / 1000,
            payload_mb=op.payload_mb,
            stream=op.stream,
            peer_rank=op.peer_rank,
        )


def _step_times(
    timeline: Timeline, launches: Launches, ops: list[Operator], steps: _Steps
) -> Iterator[StepTime]:
    def by_step(some: list[Operator]) -> list[Spans]:
        times_us = [(op.launched_us, op.start_us, op.duration_us) for op in some]
        return steps.split(*np.array(times_us).reshape(-1, 3).T)

    ids, starts_us, durations_us = np.frombuffer(timeline.kernels).reshape(-1, 3).T
    computing = steps.split(launches.of(ids, starts_us)[0], starts_us, durations_us)
    communication, receiving = by_step(ops), by_step([op for op in ops if op.kind == "receive"])
    work = [np.concatenate(both) for both in zip(computing, communication, strict=True)]
    for place, duration_us in enumerate(_durations_us(timeline, steps, work), 1):
        number = steps.numbers[place - 1]
        if not len(ids):
            communication_us = covered_us(communication[place])
            yield StepTime(number, duration_us=duration_us, communication_us=communication_us)
            continue
        used = busy(computing[place], communication[place])
        free_us = max(0, duration_us - used.computing_us - used.exposed_us)
        bubble_us = busy(computing[place], receiving[place]).exposed_us
        yield step_from_totals(number, *used[:3], free_us, bubble_us)


def _durations_us(timeline: Timeline, steps: _Steps, work: list[Spans]) -> Iterator[float]:
    """A host runs ahead of its GPU, so a step lasts until both are through with it."""
    if not steps.spans:
        yield from (float(np.ptp(spans)) for spans in work if len(spans))
        return
    ends_us = [float(spans.max(initial=-np.inf)) if timeline.devices else 0 for spans in work]
    reached_us = ends_us[0]
    for span, end_us in zip(steps.spans, ends_us[1:], strict=True):
        late_start_us = max(0, reached_us - span.start_us)
        reached_us = max(reached_us, end_us)
        yield span.duration_us - late_start_us + max(0, reached_us - span.end_us)


def _gaps(timeline: Timeline, path: Path, rank: int) -> Iterator[Finding]:
    if count := timeline.untimed_count:
        yield INCOMPLETE_CAPTURE(
            f"Left out {counted(count, 'event')} with no time in {path}.",
            advice="Record again, with another release of PyTorch if it recurs.",
            path=str(path),
            rank=rank,
            count=count,
        )
    if not timeline.devices and timeline.named("nccl:"):
        yield INCOMPLETE_CAPTURE(
            f"{path} has NCCL calls but no GPU kernels, so their durations are unknown.",
            advice="Add `ProfilerActivity.CUDA` to the profiler's activities.",
            path=str(path),
            rank=rank,
        )

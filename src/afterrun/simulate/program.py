"""What the ranks of one pipeline stage do in a step: a one-forward-one-backward schedule."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from afterrun.simulate.scenario import Scenario

Among = Literal["tp", "dp", "next", "previous", "world"]

_BUCKET_MB, _SCALAR_MB = 41.94304, 0.000004


class Instruction(NamedTuple):
    """Work, then one operator."""

    work_ms: float
    kind: str
    among: Among
    size_mb: float
    is_blocking: bool = True
    noise_share: float = 1.0  # below 1 if the work is several pieces, whose noise evens out


def program(job: Scenario, stage: int) -> list[Instruction]:
    """Where a group would have one member, the operator is left out and its work carried on."""
    is_absent = {
        "tp": job.tp == 1,
        "dp": job.dp == 1,
        "next": stage == job.pp - 1,
        "previous": stage == 0,
        "world": False,
    }
    kept, carried_ms = [], []
    for instruction in _schedule(job, stage):
        carried_ms.append(instruction.work_ms)
        if not is_absent[instruction.among]:
            work_ms = sum(carried_ms)
            noise_share = math.hypot(*carried_ms) / work_ms
            kept.append(instruction._replace(work_ms=work_ms, noise_share=noise_share))
            carried_ms = []
    return kept


def _schedule(job: Scenario, stage: int) -> Iterator[Instruction]:
    layer_ms = job.layer_ms * job.stage_load.get(stage, 1.0)
    bucket = Instruction(job.layer_ms / 4, "reduceScatter", "dp", _BUCKET_MB)

    def one_pass(work_ms: float, *, is_last: bool = False) -> Iterator[Instruction]:
        buckets = job.buckets * (is_last and job.overlaps_gradients)
        for layer in range(job.layers):
            kind = ("allGather", "reduceScatter")[layer % 2]
            yield Instruction(work_ms * (0.8, 1.2)[layer % 2], kind, "tp", job.activation_mb)
            ready = (layer + 1) * buckets // job.layers - layer * buckets // job.layers
            yield from [bucket._replace(is_blocking=False)] * ready

    def exchange(among: Among, *kinds: str) -> Iterator[Instruction]:
        for kind in ("batchSendRecv",) if job.batches_p2p else kinds:
            yield Instruction(layer_ms / 10, kind, among, job.activation_mb)

    warm_up = min(job.pp - 1 - stage, job.microbatches)
    for _ in range(warm_up):
        yield from exchange("previous", "receive")
        yield from one_pass(layer_ms)
        yield from exchange("next", "send")
    if warm_up < job.microbatches:
        yield from exchange("previous", "receive")
    for left in reversed(range(job.microbatches - warm_up)):
        yield from one_pass(layer_ms)
        yield from exchange("next", "send", "receive")
        yield from one_pass(2 * layer_ms, is_last=not left and not warm_up)
        yield from exchange("previous", *(("receive", "send") if left else ("send",)))
    for left in reversed(range(warm_up)):
        yield from exchange("next", "receive")
        yield from one_pass(2 * layer_ms, is_last=not left)
        yield from exchange("previous", "send")
    yield from [bucket] * job.buckets * (not job.overlaps_gradients)
    yield Instruction(job.layer_ms / 2, "allReduce", "world", _SCALAR_MB)  # the gradient norm
    yield from [Instruction(job.layer_ms, "allGather", "dp", _BUCKET_MB)] * job.buckets
    yield Instruction(job.layer_ms / 4, "allReduce", "world", _SCALAR_MB)  # the loss

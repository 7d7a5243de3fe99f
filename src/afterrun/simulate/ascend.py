"""Writing a simulated job as the Ascend PyTorch profiler would have captured it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np

from afterrun.profiles.ascend_framework import METADATA, OUTPUT
from afterrun.profiles.ascend_names import group_hash
from afterrun.profiles.ascend_records import TRANSPORTS, OpRecord, TimeInfo, Traffic, ratio
from afterrun.profiles.intervals import covered_us
from afterrun.profiles.matrix import link_of, to_picks
from afterrun.profiles.model import Group, Series, StepTime, step_from_totals
from afterrun.simulate.ascend_files import Recording, write_databases, write_text
from afterrun.simulate.scenario import Scenario
from afterrun.simulate.timeline import Event, Timeline, play, transport_between

_GROUP_OF = {"tp": "tp", "dp": "dp", "next": "pp", "previous": "pp", "world": "default_group"}
_UNUSED = Traffic(0, 0, 0, 0, {})
_LOCAL_GB_S = 450.0
_PACKETS = 2


def write_job(
    folder: Path,
    job: Scenario,
    form: Literal["text", "db"] = "text",
    *,
    ranks: Iterable[int] | None = None,
    has_metadata: bool = True,
) -> dict[int, Path]:
    """Write the captures of `ranks`, all by default, into `folder`. Returns where each is."""
    timeline = play(job)
    hosts = -(-job.world_size // job.devices_per_host)
    skews_s = np.random.default_rng(job.seed).uniform(-1, 1, hosts) * job.clock_skew_s
    captures = {}
    for rank in range(job.world_size) if ranks is None else ranks:
        origin_s = job.started_at_s + float(skews_s[rank // job.devices_per_host])
        stamp = datetime.fromtimestamp(origin_s, UTC).strftime("%Y%m%d%H%M%S%f")[:17]
        capture = captures[rank] = folder / f"{job.host_of(rank)}_{4000 + rank}_{stamp}_ascend_pt"
        (capture / OUTPUT).mkdir(parents=True)
        groups = _groups(job, rank)
        group_info = {
            group.group_id: {
                "group_name": name,
                "group_rank": group.ranks.index(rank),
                "global_ranks": group.ranks,
            }
            for name, group in groups.items()
        }
        info = {
            "config": {"experimental_config": {"_profiler_level": "Level1", "_export_type": form}},
            "end_info": {"collectionTimeEnd": int((origin_s + sum(timeline.step_ms) / 1e3) * 1e9)},
            "torch_npu_version": "2.7.1",
            "cann_version": "8.3.RC1",
            "rank_id": rank,
        }
        (capture / f"profiler_info_{rank}.json").write_text(json.dumps(info, indent=4))
        if has_metadata:
            metadata = {
                "distributed_args": _arguments(job, rank),
                "parallel_group_info": group_info,
            }
            (capture / METADATA).write_text(json.dumps(metadata))
        recording = _record(timeline, rank, groups, origin_s * 1e6)
        if form == "text":
            write_text(capture / OUTPUT, recording)
        else:
            write_databases(
                capture / OUTPUT, recording, job, rank, group_info if has_metadata else {}
            )
    return captures


def _arguments(job: Scenario, rank: int) -> dict[str, int]:
    return {
        "tensor_model_parallel_size": job.tp,
        "pipeline_model_parallel_size": job.pp,
        "data_parallel_size": job.dp,
        "context_parallel_size": 1,
        "expert_model_parallel_size": 1,
        "sequence_parallel": True,
        "rank": rank,
        "world_size": job.world_size,
    }


def _groups(job: Scenario, rank: int) -> dict[str, Group]:
    shapes = {
        "default_group": (1, job.world_size),
        "tp": (1, job.tp),
        "dp": (job.tp, job.dp),
        "pp": (job.tp * job.dp, job.pp),
    }
    groups = {}
    for number, (name, (stride, size)) in enumerate(shapes.items()):
        first = rank - rank // stride % size * stride
        group_id = f"group_name_{number * job.world_size + first}"
        members = tuple(range(first, first + size * stride, stride))
        groups[name] = Group(group_hash(group_id), group_id, name, members)
    return groups


def _record(timeline: Timeline, rank: int, groups: dict[str, Group], origin_us: float) -> Recording:
    job = timeline.job
    recording, links = Recording([], [], []), []
    counters = Counter[str]()
    events: dict[int, list[Event]] = defaultdict(list)
    rng = np.random.default_rng([job.seed, rank])
    for event in timeline.events(rank):
        kind, size_mb = event.instruction.kind, event.instruction.size_mb
        group = groups[_GROUP_OF[event.instruction.among]]
        name = f"hcom_{kind}__{group.key[-3:]}_{counters[group.key]}_1"
        counters[group.key] += 1
        # The profiler files reduce-scatter under the first word that it knows.
        label = kind.lower().replace("reducescatter", "reduce")
        series = Series(event.step, group.key, label, group.parallel_name == "pp")
        transport = transport_between(job, rank, event.peer)
        error_us = rng.normal(0, job.start_error_ms * 1e3) if job.start_error_ms else 0.0
        recording.ops.append(
            (series, name, _op_record(job, event, transport, origin_us + error_us))
        )
        own, peer = group.ranks.index(rank), group.ranks.index(event.peer)
        links.append(link_of(series, name, None, own, own, "LOCAL", size_mb, size_mb / _LOCAL_GB_S))
        if peer != own and event.transit_ms:
            links.append(
                link_of(series, name, None, own, peer, transport, size_mb, event.transit_ms)
            )
        events[event.step].append(event)
    recording.links.extend(to_picks(links, lambda link: link.op_kind))
    recording.steps.extend(_step_time(job, rank, own) for own in events.values())
    return recording


def _step_time(job: Scenario, rank: int, events: list[Event]) -> StepTime:
    parts_ms = [
        (e.computing_ms, e.blocked_ms, e.free_ms, e.blocked_ms * (e.instruction.kind == "receive"))
        for e in events
    ]
    computing_us, exposed_us, free_us, bubble_us = (np.sum(parts_ms, axis=0) * 1e3).tolist()
    communication_us = exposed_us
    if job.overlaps_gradients:
        spans_ms = np.array([(e.start_ms, e.start_ms + e.elapse_ms) for e in events])
        communication_us = max(exposed_us, covered_us(spans_ms * 1e3))
    row = step_from_totals(
        events[0].step, computing_us, communication_us, exposed_us, free_us, bubble_us
    )
    return row._replace(device=job.device_of(rank), preparing_us=200.0)


def _op_record(job: Scenario, event: Event, transport: str, origin_us: float) -> OpRecord:
    size_mb, transit_ms = event.instruction.size_mb, event.transit_ms
    rest_ms = event.elapse_ms - transit_ms
    wait_ms = 0.0 if job.books_wait_as_idle else rest_ms
    share = ratio(wait_ms, wait_ms + transit_ms)
    start_us = origin_us + event.start_ms * 1e3
    time = TimeInfo(
        start_us, event.elapse_ms, transit_ms, wait_ms, wait_ms, rest_ms - wait_ms, share, share
    )
    packet_mb, bandwidth = size_mb / _PACKETS, ratio(size_mb, transit_ms)
    large = float(packet_mb > (0.5 if transport == "RDMA" else 32))
    traffic = dict.fromkeys(TRANSPORTS, _UNUSED)
    if not transit_ms:  # a receive: its sender books the traffic
        return OpRecord(time, traffic)
    packets = {packet_mb: (_PACKETS, transit_ms)}
    traffic[transport] = Traffic(size_mb, transit_ms, bandwidth, large, dict(packets))
    if transport != "RDMA":
        traffic["SDMA"] = Traffic(size_mb, transit_ms, bandwidth, 0, {})
    return OpRecord(time, traffic)

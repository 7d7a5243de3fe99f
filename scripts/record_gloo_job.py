"""Record torch.profiler traces of a real four-process gloo job on loopback.

Each step is: compute, all-reduce in a TP pair, compute, all-reduce in a DP pair,
compute, all-reduce over the world. "Compute" is a sleep, so two cores are enough.
A slowed rank is late for its TP partner, and both are then late for their DP pairs.

    python scripts/record_gloo_job.py out/healthy
    python scripts/record_gloo_job.py out/slow2 --slow-rank 2 --delay-ms 30
"""

import argparse
import os
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import profiler
from torch.multiprocessing import start_processes

WORLD_SIZE = 4
LAYOUT = {"tp": ([0, 1], [2, 3]), "dp": ([0, 2], [1, 3]), "world": ([0, 1, 2, 3],)}
FLOATS = {"tp": 16_384, "dp": 65_536, "world": 1_024}


@dataclass(frozen=True)
class Job:
    """What to run and where the traces go."""

    out: Path
    steps: int
    compute_ms: float
    slow_rank: int | None
    delay_ms: float
    label_groups: bool


def join_groups(rank: int) -> dict[str, dist.ProcessGroup]:
    """Create every group (all ranks must) and return those this rank belongs to."""
    mine = {}
    for name, partition in LAYOUT.items():
        for members in partition:
            is_world = len(members) == WORLD_SIZE
            group = dist.group.WORLD if is_world else dist.new_group(members, group_desc=name)
            if rank in members:
                assert isinstance(group, dist.ProcessGroup)
                mine[name] = group
    return mine


def run_step(rank: int, job: Job, groups: dict[str, dist.ProcessGroup]) -> None:
    """Run one step; the slowed rank loses its time just before the TP all-reduce."""
    if rank == job.slow_rank:
        time.sleep(job.delay_ms / 1000)
    for name, group in groups.items():
        time.sleep(job.compute_ms / 1000)
        payload = torch.ones(FLOATS[name])
        label = f"pg:{group.group_name}"  # gloo events do not name their group
        with profiler.record_function(label) if job.label_groups else nullcontext():
            dist.all_reduce(payload, group=group)


def run_rank(rank: int, job: Job, rendezvous: str) -> None:
    """Profile one rank and write its gzipped trace."""
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo", rendezvous, timedelta(seconds=60), world_size=WORLD_SIZE, rank=rank
    )
    groups = join_groups(rank)
    write = profiler.tensorboard_trace_handler(str(job.out), f"rank{rank}", use_gzip=True)
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU],
        schedule=profiler.schedule(wait=1, warmup=2, active=job.steps, repeat=1),
        on_trace_ready=write,
        record_shapes=True,
    ) as recording:
        for _ in range(3 + job.steps):
            run_step(rank, job, groups)
            recording.step()
    dist.barrier()
    dist.destroy_process_group()


def main() -> None:
    """Parse the command line and run the job."""
    parser = argparse.ArgumentParser(description="Record traces of a four-rank gloo job.")
    parser.add_argument("out", type=Path, help="directory for the four traces")
    parser.add_argument("--steps", type=int, default=10, help="steps to record")
    parser.add_argument("--compute-ms", type=float, default=20, help="sleep before each op")
    parser.add_argument("--slow-rank", type=int, choices=range(WORLD_SIZE))
    parser.add_argument("--delay-ms", type=float, default=30, help="its extra time per step")
    parser.add_argument("--label-groups", action="store_true", help="add pg:<name> spans")
    job = Job(**vars(parser.parse_args()))
    job.out.mkdir(parents=True, exist_ok=True)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as scratch:
        # A file rendezvous opens no port; gloo's own sockets stay on loopback.
        rendezvous = Path(scratch, "store").as_uri()
        # Forked, so that torch is imported once and not five times.
        start_processes(run_rank, (job, rendezvous), WORLD_SIZE, start_method="fork")


if __name__ == "__main__":
    main()

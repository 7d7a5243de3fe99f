"""Playing the stages' programs against each other: who waits for whom, and for how long."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from afterrun.simulate.program import Instruction, program
from afterrun.simulate.scenario import Scenario

Floats = NDArray[np.float64]
Ranks = NDArray[np.int64]

_BANDWIDTH_GB_S = {"HCCS": 20.0, "RDMA": 12.0}
_LATENCY_MS = 0.02
_FREE_SHARE = 0.1  # of healthy work, spent on the host with the device idle


class Event(NamedTuple):
    """One operator of one rank, which sends to `peer`, its neighbour in the group's ring."""

    step: int
    instruction: Instruction
    peer: int
    start_ms: float
    elapse_ms: float
    transit_ms: float
    computing_ms: float  # these two come before the operator
    free_ms: float


@dataclass(frozen=True)
class Timeline:
    """`played` has, for each stage, every instruction with a row of figures for each rank."""

    job: Scenario
    played: list[list[tuple[int, Instruction, Floats]]]
    step_ms: list[float]

    def events(self, rank: int) -> Iterator[Event]:
        stage, row = divmod(rank, self.job.tp * self.job.dp)
        for step, instruction, figures in self.played[stage]:
            peer, *times_ms = figures[row].tolist()
            yield Event(step, instruction, int(peer), *times_ms)


def transport_between(job: Scenario, src: int, dst: int) -> str:
    return "HCCS" if job.host_of(src) == job.host_of(dst) else "RDMA"


def play(job: Scenario) -> Timeline:
    rng = np.random.default_rng(job.seed)
    grid = np.arange(job.world_size).reshape(job.pp, job.dp, job.tp)
    programs = [program(job, stage) for stage in range(job.pp)]
    slowness = np.ones(job.world_size)
    slowness[list(job.slow_ranks)] = list(job.slow_ranks.values())
    # Links and devices are never quite alike, and stay as they are from step to step.
    link_spread, device_spread = rng.lognormal(0, job.noise / 10, (2, job.world_size))
    clock_ms = np.zeros(job.world_size)
    timeline = Timeline(job, [[] for _ in programs], [])

    def perform(step: int, stages: dict[int, Instruction], rings: Ranks) -> None:
        figures = np.zeros((job.world_size, 6))
        peer, start_ms, elapse_ms, transit_ms, computing_ms, free_ms = figures.T
        for stage, instruction in stages.items():
            ranks = grid[stage].ravel()
            work_ms = instruction.work_ms * rng.lognormal(0, job.noise, len(ranks))
            work_ms *= device_spread[ranks]
            computing_ms[ranks], free_ms[ranks] = work_ms * (1 - _FREE_SHARE), work_ms * _FREE_SHARE
            lost_in = computing_ms if job.slow_in == "computing" else free_ms
            lost_in[ranks] += work_ms * (slowness[ranks] - 1)
            start_ms[ranks] = clock_ms[ranks] + computing_ms[ranks] + free_ms[ranks]
        peer[rings] = peers = np.roll(rings, -1, axis=1)
        size_mb = next(iter(stages.values())).size_mb
        spread = rng.lognormal(0, job.noise, rings.shape) * link_spread[rings]
        transit_ms[rings] = _transit_ms(job, rings, peers, size_mb) * spread
        ends_ms = start_ms[rings].max(axis=1) + transit_ms[rings].max(axis=1) + _LATENCY_MS
        clock_ms[rings] = ends_ms[:, None]
        elapse_ms[rings] = clock_ms[rings] - start_ms[rings]
        for stage, instruction in stages.items():
            timeline.played[stage].append((step, instruction, figures[grid[stage].ravel()]))

    for step in range(job.first_step, job.first_step + job.steps):
        began_ms = clock_ms.max()
        for stages, rings in _meetings(programs, grid):
            perform(step, stages, rings)
        timeline.step_ms.append(float(clock_ms.max() - began_ms))
    return timeline


def _transit_ms(job: Scenario, src: Ranks, dst: Ranks, size_mb: float) -> Any:
    is_on_host = src // job.devices_per_host == dst // job.devices_per_host
    times_ms = size_mb / np.where(is_on_host, _BANDWIDTH_GB_S["HCCS"], _BANDWIDTH_GB_S["RDMA"])
    for (slow_src, slow_dst), factor in job.slow_links.items():
        times_ms[(src == slow_src) & (dst == slow_dst)] *= factor
    return times_ms + _LATENCY_MS / 10


def _meetings(
    programs: list[list[Instruction]], grid: Ranks
) -> Iterator[tuple[dict[int, Instruction], Ranks]]:
    """Operators in an order in which they can run: the stages in each, and a row per group."""
    left = [program[::-1] for program in programs]
    while left[0]:  # every program ends in an operator of the whole job
        for stage, own in enumerate(left):
            among = own[-1].among
            if among in ("tp", "dp"):
                yield {stage: own.pop()}, grid[stage] if among == "tp" else grid[stage].T
            elif among == "next" and left[stage + 1][-1].among == "previous":
                pairs = grid[stage : stage + 2].reshape(2, -1).T
                yield {stage: own.pop(), stage + 1: left[stage + 1].pop()}, pairs
        if all(own[-1].among == "world" for own in left):
            yield {stage: own.pop() for stage, own in enumerate(left)}, grid.reshape(1, -1)

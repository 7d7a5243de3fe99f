"""Playing the stages' programs against each other: who waits for whom, and for how long."""

from collections.abc import Iterator, Mapping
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
_SPIKE_TAIL = 3.0  # Pareto's shape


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
    blocked_ms: float  # how long it keeps the rank from working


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
    grid = np.arange(job.world_size).reshape(job.pp, job.dp, job.tp)
    programs = [program(job, stage) for stage in range(job.pp)]
    cluster = _Cluster(job, grid)
    timeline = Timeline(job, [[] for _ in programs], [])
    for step in range(job.first_step, job.first_step + job.steps):
        began_ms = cluster.clock_ms.max()
        cluster.begin(step)
        for stages, rings in _meetings(programs, grid):
            figures = cluster.perform(stages, rings)
            for stage, instruction in stages.items():
                timeline.played[stage].append((step, instruction, figures[grid[stage].ravel()]))
        timeline.step_ms.append(float(cluster.clock_ms.max() - began_ms))
    return timeline


class _Cluster:
    """Every rank's clock, and how well its hardware works."""

    def __init__(self, job: Scenario, grid: Ranks) -> None:
        self.job, self.grid = job, grid
        self.rng, self.rare_rng = (
            np.random.default_rng(job.seed),
            np.random.default_rng([job.seed, 1]),
        )
        # Links and devices are never quite alike, and stay as they are from step to step.
        spreads = self.rng.lognormal(0, job.noise / 10, (2, job.world_size))
        self.link_spread, self.device_spread = spreads
        self.slowness = self._by_rank(job.slow_ranks, 1.0)
        self.late_ms = self._by_rank(job.late_ms)
        self.clock_ms, self.stream_ms, self.owed_ms = np.zeros((3, job.world_size))
        self.load = np.ones(job.world_size)

    def _by_rank(self, values: Mapping[int, float], default: float = 0.0) -> Floats:
        return np.array([values.get(rank, default) for rank in range(self.job.world_size)], float)

    def begin(self, step: int) -> None:
        job = self.job
        stalls_ms = {rank: ms for (at, rank), ms in job.stalls_ms.items() if at == step}
        self.owed_ms = self._by_rank(job.late_once_ms) + self._by_rank(stalls_ms)
        self.load[self.grid] = self.rare_rng.lognormal(0, job.load_spread, (1, job.dp, 1))

    def _work(self, ranks: Ranks, instruction: Instruction) -> Floats:
        """Computing and free time, a row for each."""
        job, count = self.job, len(ranks)
        noise = self.rng.lognormal(0, job.noise * instruction.noise_share, count)
        own_ms = instruction.work_ms * noise * self.device_spread[ranks] * self.load[ranks]
        parts_ms = np.outer((1 - _FREE_SHARE, _FREE_SHARE), own_ms)
        if job.spike_share:
            is_spike = self.rare_rng.random(count) < job.spike_share
            parts_ms[1] += is_spike * job.layer_ms * self.rare_rng.pareto(_SPIKE_TAIL, count)
        lost_ms = own_ms * (self.slowness[ranks] - 1) + self.late_ms[ranks] + self.owed_ms[ranks]
        parts_ms[0 if job.slow_in == "computing" else 1] += lost_ms
        self.owed_ms[ranks] = 0
        return parts_ms

    def perform(self, stages: dict[int, Instruction], rings: Ranks) -> Floats:
        """Play one operator. Returns, by rank, the figures of an `Event`."""
        job, first = self.job, next(iter(stages.values()))
        figures = np.zeros((7, job.world_size))
        peer, start_ms, elapse_ms, transit_ms, computing_ms, free_ms, blocked_ms = figures
        is_sending = np.zeros(job.world_size, bool)
        for stage, instruction in stages.items():
            ranks = self.grid[stage].ravel()
            computing_ms[ranks], free_ms[ranks] = self._work(ranks, instruction)
            is_sending[ranks] = instruction.kind != "receive"
        ready_ms = start_ms[:] = self.clock_ms + computing_ms + free_ms
        if first.among in ("dp", "world"):  # these queue behind the buckets that are under way
            start_ms[:] = np.maximum(ready_ms, self.stream_ms)
        peer[rings] = peers = np.roll(rings, -1, axis=1)
        spread = self.rng.lognormal(0, job.noise, rings.shape) * self.link_spread[rings]
        transit_ms[rings] = (
            _transit_ms(job, rings, peers, first.size_mb) * spread * is_sending[rings]
        )
        ends_ms = (start_ms[rings].max(axis=1) + transit_ms[rings].max(axis=1) + _LATENCY_MS)[
            :, None
        ]
        elapse_ms[rings] = ends_ms - start_ms[rings]
        if first.is_blocking:
            self.clock_ms[rings], blocked_ms[rings] = ends_ms, ends_ms - ready_ms[rings]
        else:
            self.clock_ms[rings], self.stream_ms[rings] = ready_ms[rings], ends_ms
        return figures.T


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

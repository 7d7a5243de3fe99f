"""What a simulated job looks like, and what is wrong with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Scenario:
    """A Megatron-style job. One seed gives one noise, with or without the faults."""

    tp: int = 2
    dp: int = 2
    pp: int = 2
    steps: int = 3
    first_step: int = 10
    microbatches: int = 4
    layers: int = 6  # a stage's layers; each ends in one collective a pass
    layer_ms: float = 2.0  # forward; backward takes twice as long
    buckets: int = 2  # gradient buckets, each reduced and gathered once a step
    devices_per_host: int = 8
    seed: int = 0
    noise: float = 0.02  # relative spread of each piece of work and each transfer
    clock_skew_s: float = 3.0
    started_at_s: float = 1_767_225_600.0
    books_wait_as_idle: bool = True  # as real captures mostly do
    activation_mb: float = 8.388608
    batches_p2p: bool = True  # else sends and receives are operators of their own
    overlaps_gradients: bool = False  # whether buckets are reduced during the last backward pass
    spike_share: float = 0.0  # of the pieces of work, which take longer by a heavy-tailed factor
    start_error_ms: float = 0.0  # spread of a random error in each recorded start

    slow_ranks: Mapping[int, float] = field(default_factory=dict)  # rank -> times as long
    slow_in: Literal["computing", "free"] = "computing"
    slow_links: Mapping[tuple[int, int], float] = field(default_factory=dict)  # ends -> as long
    stage_load: Mapping[int, float] = field(default_factory=dict)  # stage -> times the work
    late_ms: Mapping[int, float] = field(default_factory=dict)  # rank -> before each operator
    late_once_ms: Mapping[int, float] = field(default_factory=dict)  # rank -> as each step begins
    stalls_ms: Mapping[tuple[int, int], float] = field(default_factory=dict)  # step, rank -> once
    load_spread: float = 0.0  # relative spread of a replica's work from step to step

    @property
    def world_size(self) -> int:
        return self.tp * self.dp * self.pp

    def host_of(self, rank: int) -> str:
        return f"node{rank // self.devices_per_host:03d}"

    def device_of(self, rank: int) -> int:
        return rank % self.devices_per_host

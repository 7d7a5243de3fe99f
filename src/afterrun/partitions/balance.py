"""Each partition's size, and whether one is so large that the others will wait for it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from afterrun.core.findings import Finding
from afterrun.partitions.codes import PARTITION_IMBALANCE

# What decides a machine's share of an epoch: its batches, its sampling, and its feature store.
_LOADS = ("training_nodes", "owned_edges", "owned_nodes")
# A random split of a small graph is uneven by chance. An excess within this many standard
# deviations of such a split is not held against it.
_CHANCE_DEVIATIONS = 5


class PartitionRow(NamedTuple):
    partition: int
    verdict: str
    owned_nodes: int
    halo_nodes: int | None
    owned_edges: int
    halo_edges: int | None
    cut_edges: int | None
    feature_bytes: int | None
    training_nodes: int | None


def imbalance_findings(rows: Sequence[PartitionRow], max_imbalance: float) -> list[Finding]:
    """One finding for each partition that is the largest by some measure, and too large."""
    excesses: dict[int, list[str]] = {}
    for load in _LOADS:
        sizes = [getattr(row, load) for row in rows]
        if None in sizes:
            continue
        largest, mean = max(sizes), sum(sizes) / len(sizes)
        if largest > max(mean * max_imbalance, mean + _CHANCE_DEVIATIONS * math.sqrt(mean)):
            excess = f"{largest:,} {load.replace('_', ' ')}, {largest / mean:.2f} times the mean"
            excesses.setdefault(rows[sizes.index(largest)].partition, []).append(excess)
    return [
        PARTITION_IMBALANCE(f"Partition {partition} has {'; '.join(own)}.", partition=partition)
        for partition, own in sorted(excesses.items())
    ]

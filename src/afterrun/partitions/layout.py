"""The config in the form that workers use: which partition and type each new id belongs to."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from afterrun.core.scope import Scope
from afterrun.partitions.arrays import Array, Table, saved
from afterrun.partitions.config import NOUNS, Config, Noun, end_names
from afterrun.partitions.dataset import Dataset, dataset_names


@dataclass(frozen=True)
class Side:
    """The nodes or the edges of a graph. Tuples are indexed by type id.

    New ids run partition by partition, and type by type within each. One such range is a slot,
    and `bounds` holds where each slot starts, and where the last one ends.
    """

    noun: Noun
    types: tuple[str, ...]
    counts: tuple[int, ...]
    id_limits: tuple[int, ...]  # original ids lie below these
    total: int
    bounds: Table
    has_original_ids: bool

    def starts(self, partition: int) -> list[int]:
        """Where each type starts in one partition, and where the partition ends."""
        first = partition * len(self.types)
        starts: list[int] = self.bounds.read()[first : first + len(self.types) + 1].tolist()
        return starts

    def locate(self, ids: Array) -> tuple[Array, Array]:
        """The owner and the type of each new id; both are -1 where there is no such id."""
        bounds = self.bounds.read()
        if len(ids) > len(bounds) and (ids[1:] >= ids[:-1]).all():  # usual, and far quicker
            sizes = np.diff(np.searchsorted(ids, bounds), prepend=0, append=len(ids))
            owners, types = self._split(np.arange(-1, len(bounds)))
            return np.repeat(owners, sizes), np.repeat(types, sizes)
        return self._split(np.searchsorted(bounds, ids, side="right") - 1)

    def _split(self, slots: Array) -> tuple[Array, Array]:
        owners, types = np.divmod(slots.astype(np.int32), np.int32(len(self.types)))
        is_outside = (slots < 0) | (slots == self.bounds.shape[0] - 1)
        owners[is_outside] = types[is_outside] = -1
        return owners, types


@dataclass(frozen=True)
class Layout:
    """`end_types` has the two node type ids of each edge type whose name tells them."""

    config: Path
    scope: Scope
    scratch: Path
    part_count: int
    halo_hops: int
    has_dataset: bool
    sides: dict[Noun, Side]
    end_types: dict[int, tuple[int, int]]


def make_layout(config: Config, dataset: Dataset | None, scope: Scope, scratch: Path) -> Layout:
    """For a config whose ranges have been checked."""
    sides = {noun: _side(noun, config, dataset, scope, scratch) for noun in NOUNS}
    node_types = {name: i for i, name in enumerate(sides["node"].types)}
    edge_types = sides["edge"].types
    full_names = dataset_names(dataset, "edge", edge_types) if dataset else edge_types
    end_types = {}
    for type_id, (name, full_name) in enumerate(zip(edge_types, full_names, strict=True)):
        ends = end_names(full_name or name)
        if ends and ends[0] in node_types and ends[1] in node_types:
            end_types[type_id] = node_types[ends[0]], node_types[ends[1]]
        elif len(node_types) == 1:
            end_types[type_id] = 0, 0
    part_count, hops = len(config.parts), config.halo_hops
    return Layout(config.path, scope, scratch, part_count, hops, bool(dataset), sides, end_types)


def slot_ranges(config: Config, noun: Noun) -> Array:
    """The start and end of each slot, in the order in which they must follow each other."""
    return np.array(config.maps[noun].ranges, np.int64).transpose(1, 0, 2).reshape(-1, 2)


def id_dtype(limit: int) -> str:
    """The narrowest signed type in use that holds all ids below `limit`."""
    return "<i4" if limit <= 1 << 31 else "<i8"


def _side(noun: Noun, config: Config, dataset: Dataset | None, scope: Scope, scratch: Path) -> Side:
    types, ranges = config.maps[noun].types, slot_ranges(config, noun)
    counts = np.diff(ranges).reshape(-1, len(types)).sum(axis=0).tolist()
    limits = list(counts)
    for type_id, name in enumerate(dataset_names(dataset, noun, types) if dataset else ()):
        # If the partitions lost items, the original ids of the others still reach this high.
        if dataset and name and dataset.counts[noun][name] <= 2 * counts[type_id] + 1024:
            limits[type_id] = max(counts[type_id], dataset.counts[noun][name])
    bounds = saved(scratch / f"{noun}-bounds", np.append(0, ranges[:, 1]))
    paths = (part.original_ids[noun] for part in config.parts)
    has_ids = any(scope.allows(path.parent) and os.path.lexists(path) for path in paths)
    return Side(noun, types, tuple(counts), tuple(limits), sum(counts), bounds, has_ids)

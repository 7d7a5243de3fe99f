"""The keys of the dataset's traits, prepared once for partitions that have no original ids."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afterrun.partitions import traits
from afterrun.partitions.arrays import Array, Table, repeated, saved
from afterrun.partitions.config import Noun, PartFiles
from afterrun.partitions.features import Inventory, check_features
from afterrun.partitions.layout import Layout
from afterrun.partitions.numbering import label_table
from afterrun.partitions.part import Part
from afterrun.partitions.sources import Sources
from afterrun.partitions.traits import Keyed, TraitOfType, feature_labels


class Entry(NamedTuple):
    """The dataset's keys for one trait: sorted, summed, and summed for each assigned partition."""

    keys: Table
    total: int
    shares: Table | None


Catalog = dict[TraitOfType, Entry]


def uncatalogued_types(layout: Layout) -> list[tuple[Noun, int]]:
    """The types that cannot be checked by id. An edge's ends need the ids of nodes too."""
    nodes, edges = (side.has_original_ids for side in layout.sides.values())
    nouns: list[Noun] = [] if nodes and edges else ["edge"] if nodes else ["edge", "node"]
    return [(noun, i) for noun in nouns for i in range(len(layout.sides[noun].types))]


def make_catalog(layout: Layout, sources: Sources, types: Sequence[tuple[Noun, int]]) -> Catalog:
    """A trait is left out if something that it needs could not be read."""
    original = _Original(layout, sources)
    catalog: Catalog = {}
    for noun, type_id in types:
        keyed = original.node_traits(type_id) if noun == "node" else original.edge_traits(type_id)
        owners = original.owners(noun, type_id)
        for number, (trait, keys) in enumerate(keyed):
            path, shares = layout.scratch / f"{noun}-{type_id}-trait-{number}", None
            if owners is not None:
                sums = np.zeros(layout.part_count, np.uint64)
                np.add.at(sums, owners, keys)
                shares = saved(path.with_suffix(".shares"), sums)
            catalog[noun, type_id, trait] = Entry(
                saved(path, np.sort(keys)), int(keys.sum()), shares
            )
    return catalog


def label_by_features(layout: Layout, parts: Sequence[PartFiles], sources: Sources) -> None:
    """Fill the label table, for partitions that have no original node ids."""
    labels = label_table(layout).create(-1)
    for index, files in enumerate(parts):
        part = Part(layout, index, files)
        for type_id, keys in check_features(part, "node", sources, Inventory()).items():
            if len(keys) == len(sources.features["node", type_id]):
                size = part.size("node", type_id)
                labels[part.starts["node"][type_id] :][:size] = feature_labels(size, keys)


class _Nodes(NamedTuple):
    labels: Array
    has_twins: bool


class _Original:
    """The graph before it was partitioned."""

    def __init__(self, layout: Layout, sources: Sources) -> None:
        self._layout, self._sources = layout, sources
        self._known_nodes: dict[int, _Nodes | None] = {}  # many edge types may share a node type
        self._edge_lists = defaultdict(list)
        for edge_type, end_types in layout.end_types.items():
            for column, node_type in enumerate(end_types):
                self._edge_lists[node_type].append((edge_type, column))

    def owners(self, noun: Noun, type_id: int) -> Array | None:
        """By the assignment. An edge goes with its destination."""
        if noun == "node":
            table = self._sources.owners.get(type_id)
            return table.read() if table else None
        end_types, ends = self._layout.end_types.get(type_id), self._sources.ends.get(type_id)
        owners = self.owners("node", end_types[1]) if end_types else None
        return owners[ends.read()[:, 1]] if ends and owners is not None else None

    def node_traits(self, type_id: int) -> Keyed:
        if not (nodes := self._nodes(type_id)):
            return
        yield from traits.feature_traits(self._features("node", type_id) or {}, nodes.labels)
        if (owners := self.owners("node", type_id)) is not None:
            yield from traits.owner_traits(nodes.labels, owners)
        if len(self._sources.ends) == len(self._layout.sides["edge"].types):
            degrees = np.zeros((2, len(nodes.labels)), int)
            for edge_type, column in self._edge_lists[type_id]:
                np.add.at(degrees[column], self._sources.ends[edge_type].read()[:, column], 1)
            yield from traits.degree_traits(nodes.labels, *degrees)

    def edge_traits(self, type_id: int) -> Keyed:
        layout = self._layout
        features, table = self._features("edge", type_id), self._sources.ends.get(type_id)
        if features is None or not table:
            return
        labels = feature_labels(table.shape[0], features)
        if not layout.sides["edge"].has_original_ids:
            yield from traits.feature_traits(features, labels)
        starts, ends = table.read().T
        if layout.sides["node"].has_original_ids:
            yield from traits.end_traits(labels, starts, ends, None)
        elif end_types := layout.end_types.get(type_id):
            first, second = map(self._nodes, end_types)
            if not first or not second:
                return
            owners = self.owners("edge", type_id) if first.has_twins else None
            fans = None if owners is None else starts.astype(np.int64) * layout.part_count + owners
            yield from traits.end_traits(labels, first.labels[starts], second.labels[ends], fans)

    def _nodes(self, type_id: int) -> _Nodes | None:
        if type_id not in self._known_nodes:
            self._known_nodes[type_id] = self._read_nodes(type_id)
        return self._known_nodes[type_id]

    def _read_nodes(self, type_id: int) -> _Nodes | None:
        features = self._features("node", type_id) if self._layout.has_dataset else {}
        count = self._sources.node_counts[type_id]
        if features is None or count > self._layout.sides["node"].id_limits[type_id]:
            return None
        labels = feature_labels(count, features)
        return _Nodes(labels, has_twins=len(repeated(labels)) > 0)

    def _features(self, noun: Noun, type_id: int) -> dict[str, Array] | None:
        """All of a type's features, or `None`."""
        digests = self._sources.features.get((noun, type_id))
        if digests is None or not all(digests.values()):
            return None
        return {name: digest.table.read() for name, digest in digests.items() if digest}

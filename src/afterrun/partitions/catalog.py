"""The keys of the dataset's traits, prepared once for partitions that have no original ids."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afterrun.partitions import traits
from afterrun.partitions.arrays import Array, Table, saved
from afterrun.partitions.config import Noun, PartFiles
from afterrun.partitions.features import Inventory, check_features
from afterrun.partitions.layout import Layout
from afterrun.partitions.numbering import label_table
from afterrun.partitions.part import Part
from afterrun.partitions.sources import Sources
from afterrun.partitions.traits import Keyed, TraitOfType, feature_labels


class Entry(NamedTuple):
    """The dataset's keys for one trait: sorted, and summed."""

    keys: Table
    total: int


Catalog = dict[TraitOfType, Entry]


def uncatalogued_types(layout: Layout) -> list[tuple[Noun, int]]:
    """The types that cannot be checked by id. An edge's ends need the ids of nodes too."""
    nodes, edges = (side.has_original_ids for side in layout.sides.values())
    nouns: list[Noun] = [] if nodes and edges else ["edge"] if nodes else ["edge", "node"]
    return [(noun, i) for noun in nouns for i in range(len(layout.sides[noun].types))]


def make_catalog(layout: Layout, sources: Sources, types: Sequence[tuple[Noun, int]]) -> Catalog:
    """A trait is left out if something that it needs could not be read."""
    touching = defaultdict(list)
    for edge_type, end_types in layout.end_types.items():
        for column, node_type in enumerate(end_types):
            touching[node_type].append((sources.ends.get(edge_type), column))
    catalog: Catalog = {}
    for noun, type_id in types:
        if noun == "node":
            keyed = _node_traits(layout, sources, type_id, touching[type_id])
        else:
            keyed = _edge_traits(layout, sources, type_id)
        for number, (trait, keys) in enumerate(keyed):
            table = saved(layout.scratch / f"{noun}-{type_id}-trait-{number}", np.sort(keys))
            catalog[noun, type_id, trait] = Entry(table, traits.key_sum(keys))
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


def _features(sources: Sources, noun: Noun, type_id: int) -> dict[str, Array] | None:
    """All of a type's features, or `None`."""
    digests = sources.features.get((noun, type_id))
    if digests is None or not all(digests.values()):
        return None
    return {name: digest.table.read() for name, digest in digests.items() if digest}


def _node_traits(
    layout: Layout, sources: Sources, type_id: int, edge_lists: list[tuple[Table | None, int]]
) -> Keyed:
    features = _features(sources, "node", type_id) if layout.has_dataset else {}
    count = sources.node_counts[type_id]
    if features is None or count > layout.sides["node"].id_limits[type_id]:
        return
    labels = feature_labels(count, features)
    yield from traits.feature_traits(features, labels)
    if owners := sources.owners.get(type_id):
        yield from traits.owner_traits(labels, owners.read())
    degrees = np.zeros((2, count), int)
    for table, column in edge_lists:
        if not table:
            return
        np.add.at(degrees[column], table.read()[:, column], 1)
    if layout.has_dataset and len(layout.end_types) == len(layout.sides["edge"].types):
        yield from traits.degree_traits(labels, *degrees)


def _edge_traits(layout: Layout, sources: Sources, type_id: int) -> Keyed:
    features, table = _features(sources, "edge", type_id), sources.ends.get(type_id)
    if features is None or not table:
        return
    labels = feature_labels(table.shape[0], features)
    if not layout.sides["edge"].has_original_ids:
        yield from traits.feature_traits(features, labels)
    ends = list(table.read().T)
    if not layout.sides["node"].has_original_ids:
        if type_id not in layout.end_types:
            return
        for column, node_type in enumerate(layout.end_types[type_id]):
            if (node_features := _features(sources, "node", node_type)) is None:
                return
            at_ends = {name: keys.take(ends[column]) for name, keys in node_features.items()}
            ends[column] = feature_labels(len(labels), at_ends)
    yield from traits.end_traits(labels, *ends)

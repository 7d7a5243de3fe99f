"""Comparing each item with the row of the dataset or assignment that its original id names."""

import numpy as np

from afterrun.partitions.arrays import Array, Table, all_below, blocks, picked
from afterrun.partitions.config import Noun
from afterrun.partitions.features import FeatureKeys
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.keys import mixed, strangers
from afterrun.partitions.part import Part
from afterrun.partitions.sources import Sources
from afterrun.partitions.structure import Graph

OriginalIds = dict[int, Array]


def compare_features(
    part: Part, noun: Noun, ids: OriginalIds, keys: FeatureKeys, sources: Sources
) -> None:
    part.log.made(Invariant.VALUES)
    for type_id in part.owned_types(noun):
        if (expected := sources.features.get((noun, type_id))) is None:
            part.log.hindered(Invariant.VALUES)
        for name, digest in (expected or {}).items():
            own = keys.get(type_id, {}).get(name)
            rows = _rows(part, noun, type_id, ids, digest.table if digest else None)
            if own is None or rows is None:
                part.log.hindered(Invariant.VALUES)
                continue
            is_wrong = np.empty(len(own), bool)
            for block in blocks(0, len(own)):
                is_wrong[block] = picked(rows, ids[type_id][block]) != own[block]
            wrong = part.new_ids(noun, type_id, is_wrong)
            part.report(Invariant.VALUES, noun, wrong, "differs from the dataset", feature=name)
            if noun == "node":  # it may be the original id that is wrong
                part.log.doubt(noun, wrong)


def compare_owners(part: Part, ids: OriginalIds, sources: Sources) -> None:
    part.log.made(Invariant.ASSIGNMENT)
    for type_id in part.owned_types("node"):
        if (owners := _rows(part, "node", type_id, ids, sources.owners.get(type_id))) is None:
            part.log.hindered(Invariant.ASSIGNMENT)
            continue
        wrong = part.new_ids("node", type_id, owners.take(ids[type_id]) != part.index)
        part.report(Invariant.ASSIGNMENT, "node", wrong, "assigned to another partition")
        part.log.doubt("node", wrong)


def compare_ends(
    part: Part, graph: Graph, labels: Array, ids: OriginalIds, sources: Sources
) -> None:
    """`labels` has the original id of each of the graph's nodes, or -1."""
    part.log.made(Invariant.ENDS)
    for type_id in part.owned_types("edge"):
        if (ends := _rows(part, "edge", type_id, ids, sources.ends.get(type_id))) is None:
            part.log.hindered(Invariant.ENDS)
        elif not part.log.has_edge_ids:
            _compare_unordered(part, graph, labels, type_id, ends[ids[type_id]])
        else:
            first_row, first_id = graph.type_rows[type_id], part.starts["edge"][type_id]
            for rows in graph.row_blocks(type_id):
                in_order = slice(rows.start - first_row, rows.stop - first_row)
                own = in_order if graph.is_whole else graph.edge_ids[rows] - first_id
                _compare_block(part, graph, labels, rows, picked(ends, ids[type_id][own]))


def _compare_block(part: Part, graph: Graph, labels: Array, block: slice, expected: Array) -> None:
    for column, (end, nodes) in enumerate(
        (("source", graph.sources), ("destination", graph.destinations))
    ):
        found = labels.take(nodes[block])
        if not (is_wrong := found != expected[:, column]).any():
            continue
        if (found < 0).any():
            part.log.hindered(Invariant.ENDS)
        rows = np.flatnonzero(is_wrong & (found >= 0)) + block.start
        problem = f"the {end} differs from the dataset's"
        graph.report_edges(part, Invariant.ENDS, rows, problem, is_source=end == "source")
        if end == "destination":
            part.log.doubt("node", graph.node_ids[nodes[rows]])


def _compare_unordered(
    part: Part, graph: Graph, labels: Array, type_id: int, expected: Array
) -> None:
    """For a graph that does not say which edge has which id: the same pairs, equally often."""
    block = graph.rows(type_id)
    found = labels[graph.sources[block]], labels[graph.destinations[block]]
    is_known = (found[0] >= 0) & (found[1] >= 0)
    if not is_known.all():
        part.log.hindered(Invariant.ENDS)
    is_wrong = strangers(mixed(len(is_known), *found), np.sort(mixed(len(expected), *expected.T)))
    rows = np.flatnonzero(is_wrong & is_known) + block.start
    graph.report_edges(part, Invariant.ENDS, rows, "the dataset has no such edge", is_source=True)


def _rows(
    part: Part, noun: Noun, type_id: int, ids: OriginalIds, table: Table | None
) -> Array | None:
    """The table, if it is there and has a row for each of the partition's ids of this type."""
    if table is None or type_id not in ids:
        return None
    is_long_enough = table.shape[0] >= part.layout.sides[noun].id_limits[type_id]
    return table.read() if is_long_enough or all_below(ids[type_id], table.shape[0]) else None

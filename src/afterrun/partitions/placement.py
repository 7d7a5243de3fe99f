"""Checking that types and owners agree with the ids, and that each edge lies where it belongs."""

import numpy as np

from afterrun.partitions.arrays import Array
from afterrun.partitions.config import Noun
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.part import Part
from afterrun.partitions.structure import Graph


def check_types(part: Part, graph: Graph) -> Array:
    """The type of each node by its id, or -1."""
    part.log.made(Invariant.TYPES)
    node_types = np.empty(len(graph.node_ids), np.int32)
    # Owned and halo ids are located apart, since each of the two runs is usually sorted.
    owned_count = len(graph.is_halo) - np.count_nonzero(graph.is_halo)
    for rows in (slice(owned_count), slice(owned_count, None)):
        owners, node_types[rows] = part.layout.sides["node"].locate(graph.node_ids[rows])
        _compare(part, graph, "node", "_TYPE", rows, node_types[rows])
        _compare(part, graph, "node", "part_id", rows, owners)
    for type_id in part.owned_types("edge"):
        _compare(part, graph, "edge", "_TYPE", graph.rows(type_id), type_id)
    _, halo_types = part.layout.sides["edge"].locate(graph.edge_ids[graph.halo_rows])
    _compare(part, graph, "edge", "_TYPE", graph.halo_rows, halo_types)
    return node_types


def _compare(
    part: Part, graph: Graph, noun: Noun, name: str, rows: slice, expected: Array | int
) -> None:
    field = graph.fields[noun].get(name)
    if field is None or not (is_wrong := field[rows] != np.asarray(expected, np.int32)).any():
        return
    ids = graph.fields[noun]["_ID"][rows][is_wrong & (np.asarray(expected) >= 0)]
    start, end = part.span(noun)
    is_owned = (ids >= start) & (ids < end)
    problem = f"{name} disagrees with {noun}_map"
    part.report(Invariant.TYPES, noun, ids[is_owned], problem)
    part.log.doubt(noun, ids[is_owned])
    halo = ids[~is_owned]
    part.report(Invariant.TYPES, noun, halo, f"in the halo, {problem}", rests_on=(noun, halo))


def check_placement(part: Part, graph: Graph, node_types: Array) -> int:
    """How many of the owned edges start in another partition."""
    part.log.made(Invariant.PLACEMENT)
    # Type and ownership in one small number, so that each end of an edge is looked up once.
    kinds = node_types.astype(np.min_scalar_type(-2 * len(part.layout.sides["node"].types))) * 2
    kinds += graph.is_halo
    cut_count = 0
    for type_id in part.owned_types("edge"):
        if not (end_types := part.layout.end_types.get(type_id)):
            advice = "Convert the config, or give the dataset."
            part.log.skip("an edge type names no node types", Invariant.PLACEMENT, advice=advice)
        for rows in graph.row_blocks(type_id):
            source, destination = (
                kinds.take(graph.sources[rows]),
                kinds.take(graph.destinations[rows]),
            )
            cut_count += int(np.count_nonzero(source & 1))
            _report(part, graph, rows, destination & 1, "the destination is not owned here")
            if end_types:
                is_wrong = destination >> 1 != end_types[1]
                _report(part, graph, rows, is_wrong, "the destination has the wrong node type")
                is_wrong = source >> 1 != end_types[0]
                _report(part, graph, rows, is_wrong, "the source has the wrong node type", True)
    ids = graph.edge_ids[graph.halo_rows][~graph.is_halo[graph.destinations[graph.halo_rows]]]
    problem = "in the halo, though the destination is owned here"
    part.report(Invariant.PLACEMENT, "edge", ids, problem, rests_on=("edge", ids))
    return cut_count


def _report(
    part: Part, graph: Graph, block: slice, mask: Array, problem: str, is_source: bool = False
) -> None:
    if mask.any():
        rows = np.flatnonzero(mask) + block.start
        graph.report_edges(part, Invariant.PLACEMENT, rows, problem, is_source)

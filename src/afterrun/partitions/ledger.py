"""The edges of all partitions in one table, so that no partition opens its neighbours' files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afterrun.partitions.arrays import Table, blocks
from afterrun.partitions.config import PartFiles
from afterrun.partitions.layout import Layout, id_dtype
from afterrun.partitions.part import Part
from afterrun.partitions.structure import check_structure, stored_graphs


@dataclass(frozen=True)
class Ledger:
    """By new id: each edge's ends as its owner has them, or -1, and each node's degrees.

    Damaged partitions are left out. Then `is_complete` is false, and degrees are lower bounds.
    """

    ends: Table
    out_degrees: Table
    in_degrees: Table
    is_complete: bool
    needs_halo_edges: bool


def make_ledger(layout: Layout, parts: Sequence[PartFiles], needs_degrees: bool) -> Ledger | None:
    """`None` if nothing would use it: DGL's pipeline writes no halo edges."""
    has_owner_field, has_more_edges = False, []
    for index, files in enumerate(parts):
        part = Part(layout, index, files)
        if stored := next(stored_graphs(part), None):
            start, end = part.span("edge")
            has_owner_field |= "part_id" in stored.fields["node"]
            has_more_edges.append(stored.edge_count > end - start)
    # The config does not name its writer. Only partition_graph writes part_id or several hops,
    # and its GraphBolt graphs are known by their halo edges alone.
    is_api = has_owner_field or layout.halo_hops > 1 or 2 * sum(has_more_edges) > len(parts)
    needs_halo_edges = is_api and layout.halo_hops > 0 and len(parts) > 1
    if not (needs_halo_edges or needs_degrees or any(has_more_edges)):
        return None

    node_count, edge_count = layout.sides["node"].total, layout.sides["edge"].total
    ends_table = Table(layout.scratch / "ledger", id_dtype(node_count), (edge_count, 2))
    degree_tables = [Table(layout.scratch / name, "<i8", (node_count,)) for name in ("out", "in")]
    ends, degrees = ends_table.create(-1), [table.create(0) for table in degree_tables]
    is_complete = True
    for index, files in enumerate(parts):
        part = Part(layout, index, files)
        stored = next(stored_graphs(part), None)
        graph = stored and check_structure(part, stored)
        if not graph or not graph.is_whole:
            is_complete = False
            continue
        own_ends = ends[slice(*part.span("edge"))]
        for rows in blocks(0, len(own_ends)):
            for column, end_rows in enumerate((graph.sources, graph.destinations)):
                nodes = graph.node_ids.take(end_rows[rows])
                np.add.at(degrees[column], nodes, 1)
                if part.log.has_edge_ids:
                    own_ends[rows, column] = nodes
    return Ledger(ends_table, degree_tables[0], degree_tables[1], is_complete, needs_halo_edges)

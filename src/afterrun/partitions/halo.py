"""Checking a partition's copies of its neighbours' nodes and edges."""

import numpy as np

from afterrun.partitions.arrays import Array, blocks
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.ledger import Ledger
from afterrun.partitions.part import Part
from afterrun.partitions.structure import NO_EDGE_IDS, Graph


def check_halo(part: Part, graph: Graph, ledger: Ledger | None) -> None:
    part.log.made(Invariant.HALO)
    is_loose = graph.is_halo.copy()
    is_loose[graph.sources] = False
    is_loose[graph.destinations[graph.halo_rows]] = False
    loose = graph.node_ids[is_loose]
    part.report(
        Invariant.HALO, "node", loose, "in the halo, but on no edge", rests_on=("degree", loose)
    )
    if not graph.is_whole:
        part.log.hindered(Invariant.HALO)
        return
    # Without halo edges, the halo is the sources of the owned edges, and those are all there.
    part.log.made(Invariant.HALO_COMPLETE)
    if ledger:
        _check_halo_edges(part, graph, ledger)
    if ledger and ledger.needs_halo_edges:
        _check_completeness(part, graph, ledger)


def _check_halo_edges(part: Part, graph: Graph, ledger: Ledger) -> None:
    owners_ends = ledger.ends.read()
    for rows in blocks(graph.halo_rows.start, graph.halo_rows.stop):
        if not part.log.has_edge_ids:
            part.log.gaps.setdefault(Invariant.HALO, NO_EDGE_IDS)
            return
        ids = graph.edge_ids[rows]
        sources, destinations = owners_ends[ids].T
        is_wrong = graph.node_ids.take(graph.sources[rows]) != sources
        is_wrong |= graph.node_ids.take(graph.destinations[rows]) != destinations
        if (is_unknown := sources < 0).any():
            part.log.hindered(Invariant.HALO)
        wrong = ids[is_wrong & ~is_unknown]
        problem = "the copy in the halo has other ends than the owner's"
        part.report(Invariant.HALO, "edge", wrong, problem, rests_on=("edge", wrong))


def _check_completeness(part: Part, graph: Graph, ledger: Ledger) -> None:
    """Halo edges are distinct and true copies, or else reported. So counting them is enough."""

    def require(nodes: Array, stored: Array, degrees: Array, problem: str) -> None:
        ids = graph.node_ids[nodes]
        short = ids[stored[nodes] < degrees[ids]]
        part.report(Invariant.HALO_COMPLETE, "node", short, problem, rests_on=("degree", short))

    if not ledger.is_complete:
        part.log.hindered(Invariant.HALO_COMPLETE)
    node_count = len(graph.node_ids)
    reached = frontier = ~graph.is_halo
    leaving = np.bincount(graph.sources, minlength=node_count)
    require(reached, leaving, ledger.out_degrees.read(), "outgoing edges are missing from the halo")
    if part.layout.halo_hops == 1:
        return
    # Each further hop brings all the incoming edges of the nodes that the last one reached.
    for _ in range(part.layout.halo_hops - 1):
        sources = graph.sources[frontier[graph.destinations]]
        frontier = (np.bincount(sources, minlength=node_count) > 0) & ~reached
        reached = reached | frontier
        if not frontier.any():
            break
    arriving = np.bincount(graph.destinations, minlength=node_count)
    problem = f"incoming edges within {part.layout.halo_hops} hops are missing from the halo"
    require(reached & graph.is_halo, arriving, ledger.in_degrees.read(), problem)

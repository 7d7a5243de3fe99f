"""All the checks of one partition, in the order in which they build on each other."""

from dataclasses import dataclass, field

import numpy as np

from afterrun.partitions import by_id
from afterrun.partitions.arrays import Array, Table, all_below, saved
from afterrun.partitions.config import PartFiles
from afterrun.partitions.dgl_load import check_with_dgl
from afterrun.partitions.evidence import Evidence
from afterrun.partitions.features import Inventory, check_features
from afterrun.partitions.halo import check_halo
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.layout import Layout
from afterrun.partitions.log import Log, Topic
from afterrun.partitions.numbering import original_ids
from afterrun.partitions.order_free import Matcher
from afterrun.partitions.part import Part
from afterrun.partitions.placement import check_placement, check_types
from afterrun.partitions.structure import Graph, check_structure, stored_graphs
from afterrun.partitions.traits import TraitOfType


@dataclass(frozen=True)
class Unit:
    partition: int
    files: PartFiles
    layout: Layout
    evidence: Evidence
    load_with_dgl: bool


@dataclass
class Verdict:
    """What one partition showed. Who is at fault is settled when all verdicts are in."""

    log: Log
    inventory: Inventory = field(default_factory=Inventory)
    sums: dict[TraitOfType, int] = field(default_factory=dict)
    doubts: dict[Topic, Table] = field(default_factory=dict)
    halo_nodes: int | None = None
    halo_edges: int | None = None
    cut_edges: int | None = None


def verify_partition(unit: Unit) -> Verdict:
    """Bad input ends up in the verdict. Only trouble with the machine raises."""
    part = Part(unit.layout, unit.partition, unit.files)
    matcher = Matcher(part, unit.evidence.sources, unit.evidence.catalog)
    verdict = Verdict(part.log, sums=matcher.sums)
    part.log.made(Invariant.FILES, Invariant.COVERAGE)
    _check_nodes(part, unit.evidence, matcher, verdict)
    graph = _check_graph(part, unit.evidence, verdict)
    _check_edges(part, graph, unit.evidence, matcher, verdict)
    if unit.load_with_dgl:
        check_with_dgl(part)
    while part.log.doubts:  # they can be as many as the partition has items
        topic, arrays = part.log.doubts.popitem()
        path = unit.layout.scratch / f"doubts-{unit.partition}-{topic}"
        verdict.doubts[topic] = saved(path, np.concatenate(arrays))
    return verdict


def _check_nodes(part: Part, evidence: Evidence, matcher: Matcher, verdict: Verdict) -> None:
    keys = check_features(part, "node", evidence.sources, verdict.inventory)
    if part.layout.sides["node"].has_original_ids:
        ids = original_ids(part, "node")
        by_id.compare_features(part, "node", ids, keys, evidence.sources)
        by_id.compare_owners(part, ids, evidence.sources)
    else:
        matcher.match_nodes(keys, evidence.ledger)


def _check_graph(part: Part, evidence: Evidence, verdict: Verdict) -> Graph | None:
    stored = list(stored_graphs(part))
    if graph := check_structure(part, *stored) if stored else None:
        verdict.cut_edges = check_placement(part, graph, check_types(part, graph))
        verdict.halo_nodes = int(np.count_nonzero(graph.is_halo))
        verdict.halo_edges = len(graph.edge_ids[graph.halo_rows])
        check_halo(part, graph, evidence.ledger)
    return graph


def _check_edges(
    part: Part, graph: Graph | None, evidence: Evidence, matcher: Matcher, verdict: Verdict
) -> None:
    keys = check_features(part, "edge", evidence.sources, verdict.inventory)
    ids = original_ids(part, "edge")
    if not part.layout.has_dataset:
        return
    labels = _node_labels(graph, evidence.labels)
    has_node_ids, has_edge_ids = (side.has_original_ids for side in part.layout.sides.values())
    if has_edge_ids:
        by_id.compare_features(part, "edge", ids, keys, evidence.sources)
    if not (has_node_ids and has_edge_ids):
        matcher.match_edges(keys, graph, labels)
    elif graph:
        by_id.compare_ends(part, graph, labels, ids, evidence.sources)


def _node_labels(graph: Graph | None, table: Table | None) -> Array:
    """The label of each of the graph's nodes, or -1."""
    ids = graph.node_ids if graph else np.empty(0, int)
    known = table.read() if table else ids[:0]
    if all_below(ids, len(known)):
        return known.take(ids)
    labels = np.full(len(ids), -1)
    is_known = (ids >= 0) & (ids < len(known))
    labels[is_known] = known[ids[is_known]]
    return labels

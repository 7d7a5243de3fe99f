"""What the partitions were made from: the arrays of the dataset and of the assignment."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from afterrun.core.errors import UnreadableFileError
from afterrun.core.pool import Pool
from afterrun.core.text import read_json
from afterrun.partitions.arrays import Array, blocks
from afterrun.partitions.config import Noun, end_names
from afterrun.partitions.dataset import Chunks, Dataset, dataset_names
from afterrun.partitions.inputs import ASSIGNMENT_META, assignment_file
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.layout import Layout
from afterrun.partitions.log import Log
from afterrun.partitions.numbering import label_table
from afterrun.partitions.sources import Source, Sources, digest_all


class _AssignmentMeta(msgspec.Struct):
    num_parts: int


class _Wanted(NamedTuple):
    """Without a `feature`, it is the ends of an edge type or the owners of a node type."""

    noun: Noun
    type_id: int
    feature: str | None
    source: Source
    chunks: Chunks


def read_originals(
    layout: Layout, dataset: Dataset | None, assignment: Path | None, pool: Pool, log: Log
) -> Sources:
    nodes, declared = layout.sides["node"], dataset.counts["node"] if dataset else {}
    sources = Sources(list(map(declared.get, nodes.types, nodes.counts)))
    wanted: list[_Wanted] = []
    if dataset:
        lost = {path for path, found in dataset.moved.items() if not found}  # reported as one
        wanted += _edge_lists(layout, dataset)
        wanted += _features(layout, dataset, sources)
        wanted = [entry for entry in wanted if lost.isdisjoint(entry.chunks.paths)]
    if assignment:
        _check_assignment_meta(layout, assignment / ASSIGNMENT_META, log)
        wanted += _owner_lists(layout, sources.node_counts, assignment)
    else:
        advice = "Put assignment/ beside the partitions' folder, or name it with --partitions-dir."
        log.skip("there is no assignment to compare with", Invariant.ASSIGNMENT, advice=advice)
    arrays = [(entry.source, entry.chunks) for entry in wanted]
    digests = digest_all(arrays, layout.scope, layout.scratch, pool, log)
    for (noun, type_id, feature, _, _), digest in zip(wanted, digests, strict=True):
        if feature is not None:
            sources.features[noun, type_id][feature] = digest
        elif digest:
            (sources.owners if noun == "node" else sources.ends)[type_id] = digest.table
    return sources


def _edge_lists(layout: Layout, dataset: Dataset) -> Iterator[_Wanted]:
    for type_id, name in enumerate(dataset_names(dataset, "edge", layout.sides["edge"].types)):
        ends = end_names(name or "")
        if name and ends and all(end in dataset.counts["node"] for end in ends):
            limits = tuple(dataset.counts["node"][end] for end in ends)
            title = f"the dataset's edge list for {name}"
            source = Source(title, Invariant.DATASET, dataset.counts["edge"][name], limits)
            yield _Wanted("edge", type_id, None, source, dataset.edges[name])


def _features(layout: Layout, dataset: Dataset, sources: Sources) -> Iterator[_Wanted]:
    """This also enters the features' names in `sources`."""
    for noun, side in layout.sides.items():
        for type_id, name in enumerate(dataset_names(dataset, noun, side.types)):
            if name is None:
                continue
            by_name = dataset.features[noun].get(name, {})
            sources.features[noun, type_id] = dict.fromkeys(by_name)
            for feature, chunks in by_name.items():
                title = f"the dataset's feature {name}/{feature}"
                source = Source(title, Invariant.DATASET, dataset.counts[noun][name])
                yield _Wanted(noun, type_id, feature, source, chunks)


def _owner_lists(layout: Layout, counts: list[int], folder: Path) -> Iterator[_Wanted]:
    for type_id, name in enumerate(layout.sides["node"].types):
        path = assignment_file(folder, name)
        source = Source(str(path), Invariant.ASSIGNMENT, counts[type_id], (layout.part_count,))
        yield _Wanted("node", type_id, None, source, Chunks("csv", (path,)))


def _check_assignment_meta(layout: Layout, path: Path, log: Log) -> None:
    if layout.scope.allows(path) and not path.exists():
        return  # only DGL's own assigners write it
    try:
        count = read_json(layout.scope.file(path), _AssignmentMeta).num_parts
    except UnreadableFileError as error:
        log.unreadable(error, Invariant.ASSIGNMENT)
        return
    if count != layout.part_count:
        message = f"{path} is for {count:,} partitions, and there are {layout.part_count:,}."
        log.error(Invariant.ASSIGNMENT, message, path=str(path))


def locate_miscounts(layout: Layout, sources: Sources) -> Log:
    """Where the partitions own more or fewer edges than the dataset has, tell which of them do."""
    log, side = Log(), layout.sides["edge"]
    sizes = np.diff(side.bounds.read()).reshape(layout.part_count, -1)
    for type_id, table in sources.ends.items():
        if table.shape[0] == side.counts[type_id] or type_id not in layout.end_types:
            continue
        owners = _node_owners(layout, sources, layout.end_types[type_id][1])
        destinations = table.read()[:, 1]
        if owners is None or destinations.max(initial=-1) >= len(owners):
            continue
        due = np.zeros(layout.part_count, int)
        for rows in blocks(0, len(destinations)):
            np.add.at(due, owners[destinations[rows]], 1)
        for partition in np.flatnonzero(due != sizes[:, type_id]).tolist():
            node_starts = layout.sides["node"].starts(partition)[layout.end_types[type_id][1] :]
            log.doubt("degree", np.arange(node_starts[0], node_starts[1]))
            message = (
                f"Partition {partition} owns {sizes[partition, type_id]:,} edges of type"
                f" {side.types[type_id]}, but {due[partition]:,} of the dataset's end at its nodes."
            )
            log.error(Invariant.COVERAGE, message, partition=partition, type=side.types[type_id])
    return log


def _node_owners(layout: Layout, sources: Sources, type_id: int) -> Array | None:
    """By original id: from the partitions' own ids, or else from the assignment."""
    side = layout.sides["node"]
    if not side.has_original_ids:
        return sources.owners[type_id].read() if type_id in sources.owners else None
    labels, bounds = label_table(layout).read(), side.bounds.read()
    owners = np.full(side.id_limits[type_id] + 1, -1)  # the last entry takes the unknown labels
    for partition, slot in enumerate(range(type_id, len(bounds) - 1, len(side.types))):
        owners[labels[bounds[slot] : bounds[slot + 1]]] = partition
    return owners[:-1] if (owners[:-1] >= 0).all() else None

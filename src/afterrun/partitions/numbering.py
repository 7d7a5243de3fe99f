"""Original ids: reading a partition's, and checking that all partitions have each exactly once."""

import os
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from afterrun.core.findings import counted, some, spans
from afterrun.partitions.arrays import Array, Table, all_below, examples, repeated
from afterrun.partitions.config import Noun, PartFiles
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.layout import Layout, id_dtype
from afterrun.partitions.log import Log
from afterrun.partitions.part import Part

SAVE_IDS_ADVICE = (
    "Write the partitions with --save-orig-nids and --save-orig-eids,"
    " or save the mapping that partition_graph returns."
)
_SHARED = 2


def original_ids(part: Part, noun: Noun) -> dict[int, Array]:
    """By type id, the ids of the owned items. A type whose ids are unsound is left out."""
    side, path = part.layout.sides[noun], part.files.original_ids[noun]
    if not side.has_original_ids:
        return {}
    if part.layout.scope.allows(path) and not os.path.lexists(path):
        reason = f"{path.name} is missing, though other partitions have it"
        needs = (Invariant.COVERAGE, Invariant.VALUES, Invariant.ENDS)
        part.log.skip(reason, *needs, advice="Copy the file again, then run again.")
        return {}
    if (arrays := part.tensors(path)) is None:
        part.log.hindered(Invariant.COVERAGE)
        return {}
    found = {}
    for type_id, name in enumerate(side.types):
        size, limit = part.size(noun, type_id), side.id_limits[type_id]
        ids = arrays.pop(name, np.empty(0, int))
        if ids.shape != (size,) or (size and ids.dtype.kind not in "iu"):
            message = f"{path.name} does not hold {size:,} ids for its {noun}s of type {name}."
            part.log.error(Invariant.COVERAGE, message, type=name)
        elif not all_below(ids, limit):
            beyond = ids[(ids < 0) | (ids >= limit)]
            message = (
                f"{path.name} gives {counted(len(beyond), noun)} of type {name} an id"
                f" beyond the {limit:,} that there are ({examples(beyond)})."
            )
            # Without the dataset, it may be that another partition lost items.
            suspects = {} if part.layout.has_dataset else {"partitions": [part.index]}
            part.log.error(Invariant.COVERAGE, message, type=name, **suspects)
        elif size:
            found[type_id] = ids
    if arrays:
        message = f"{path.name} has types that the config lacks: {some(sorted(arrays))}."
        part.log.error(Invariant.COVERAGE, message)
    return found


def label_table(layout: Layout) -> Table:
    """By new id, what tells a node from the others of its type, or -1 if that is unknown.

    It is the original id where the partitions have those, and else a hash of the features.
    """
    side = layout.sides["node"]
    dtype = id_dtype(max(side.id_limits)) if side.has_original_ids else "<i8"
    return Table(layout.scratch / "labels", dtype, (side.total,))


def check_coverage(layout: Layout, parts: Sequence[PartFiles], noun: Noun) -> Log:
    """For nodes, this also fills the label table."""
    log, side = Log(), layout.sides[noun]
    offsets = [0, *accumulate(side.id_limits)]
    all_marks = Table(layout.scratch / f"{noun}-marks", "u1", (offsets[-1],)).create(0)
    marks = np.split(all_marks, offsets[1:-1])
    labels = label_table(layout).create(-1) if noun == "node" else None
    read_counts = [0] * len(side.types)
    for part, type_id, ids in _all_ids(layout, parts, noun):
        marks[type_id][ids] = 1
        read_counts[type_id] += len(ids)
        if labels is not None:
            labels[part.starts[noun][type_id] :][: len(ids)] = ids

    log.made(Invariant.COVERAGE)
    if tuple(read_counts) != side.counts:
        log.skip("not all partitions have sound original ids", Invariant.COVERAGE)
    distinct_counts = [np.count_nonzero(of_type) for of_type in marks]
    holders: dict[int, set[int]] = {}
    if distinct_counts != read_counts:
        all_marks[:] = 0
        holders = _report_repeats(layout, parts, noun, marks, log)
    for type_id, name in enumerate(side.types):
        is_all_read = read_counts[type_id] == side.counts[type_id]
        if is_all_read and distinct_counts[type_id] < side.id_limits[type_id]:
            lost = np.flatnonzero(marks[type_id] == 0)
            message = (
                f"No partition owns {counted(len(lost), noun)} of type {name} ({examples(lost)})."
            )
            suspects = sorted(holders.get(type_id, ())) or None
            log.error(Invariant.COVERAGE, message, type=name, partitions=suspects)
    return log


def _all_ids(
    layout: Layout, parts: Sequence[PartFiles], noun: Noun
) -> Iterator[tuple[Part, int, Array]]:
    """What is unsound is passed over here, and reported by the partition's own unit."""
    for index, files in enumerate(parts):
        part = Part(layout, index, files)
        yield from ((part, type_id, ids) for type_id, ids in original_ids(part, noun).items())


def _report_repeats(
    layout: Layout, parts: Sequence[PartFiles], noun: Noun, marks: list[Array], log: Log
) -> dict[int, set[int]]:
    """By type id, the partitions that hold an id that occurs twice."""
    names = layout.sides[noun].types
    holders: dict[int, set[int]] = {}
    sharers: dict[int, set[int]] = {}
    for part, type_id, ids in _all_ids(layout, parts, noun):
        marks[type_id][ids] = np.minimum(marks[type_id][ids] + 1, _SHARED)
        if len(twice := repeated(ids)):
            message = (
                f"Partition {part.index} owns {counted(len(twice), noun)} of type {names[type_id]}"
                f" more than once ({examples(twice)})."
            )
            log.error(Invariant.COVERAGE, message, partition=part.index, type=names[type_id])
            log.doubt(noun, part.new_ids(noun, type_id, np.isin(ids, twice)))
            holders.setdefault(type_id, set()).add(part.index)
    for part, type_id, ids in _all_ids(layout, parts, noun):
        if (is_shared := marks[type_id][ids] == _SHARED).any():
            log.doubt(noun, part.new_ids(noun, type_id, is_shared))
            sharers.setdefault(type_id, set()).add(part.index)
    for type_id, partitions in sorted(sharers.items()):
        shared = np.flatnonzero(marks[type_id] == _SHARED)
        message = (
            f"More than one of the partitions {spans(partitions)} owns {counted(len(shared), noun)}"
            f" of type {names[type_id]} ({examples(shared)})."
        )
        log.error(Invariant.COVERAGE, message, type=names[type_id], partitions=sorted(partitions))
        holders.setdefault(type_id, set()).update(partitions)
    return holders

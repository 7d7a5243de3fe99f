"""Turning faults into findings that blame the right partition.

A partition trusts its neighbours for its halo: for who a node is, and for where an edge runs. So
damage in one partition makes checks fail in others. Each partition therefore lists the items of
its own that it found wrong, and a fault that rests on such an item is dropped as an echo.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from afterrun.core.findings import counted
from afterrun.partitions.arrays import EXAMPLE_COUNT, Array, examples
from afterrun.partitions.config import NOUNS, Noun, PartFiles
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.layout import Layout
from afterrun.partitions.ledger import Ledger
from afterrun.partitions.log import Fault, Items, Log, Topic
from afterrun.partitions.numbering import original_ids
from afterrun.partitions.part import Part
from afterrun.partitions.sources import Sources
from afterrun.partitions.traits import DEGREE, FAN, TraitOfType
from afterrun.partitions.verify import Verdict

_Dispute = tuple[Invariant, Topic]


def drop_echoes(whole: Log, verdicts: Sequence[Verdict], ledger: Ledger | None) -> None:
    logs = [verdict.log for verdict in verdicts]
    if any(log.has_failed(Invariant.ASSIGNMENT) for log in (whole, *logs)):
        for log in logs:  # the dataset's fans were drawn by that assignment
            log.faults = {f: items for f, items in log.faults.items() if f.problem != FAN.problem}
    by_topic: dict[Topic, list[tuple[Log, Fault]]] = defaultdict(list)
    for log in logs:
        for fault in log.faults:
            if fault.topic:
                by_topic[fault.topic].append((log, fault))
    for topic, entries in by_topic.items():
        witnesses = np.unique(np.concatenate([log.faults[f].witnesses for log, f in entries]))
        is_doubted = np.zeros(len(witnesses), bool)
        for doubts in _doubts(topic, whole, verdicts, ledger):
            places = np.searchsorted(witnesses, doubts).clip(max=len(witnesses) - 1)
            is_doubted[places[witnesses[places] == doubts]] = True
        for log, fault in entries:
            items = log.faults[fault]
            is_echo = is_doubted[np.searchsorted(witnesses, items.witnesses)]
            if is_echo.any():
                log.hindered(fault.invariant)
                items.count -= int(is_echo.sum())
                items.ids = items.ids[~is_echo]
            if is_echo.all():
                del log.faults[fault]


def _doubts(
    topic: Topic, whole: Log, verdicts: Sequence[Verdict], ledger: Ledger | None
) -> Iterator[Array]:
    yield from whole.doubts.get(topic, ())
    yield from (verdict.doubts[topic].read() for verdict in verdicts if topic in verdict.doubts)
    if topic == "degree" and ledger:
        ends = ledger.ends.read()
        for ids in _doubts("edge", whole, verdicts, ledger):
            yield ends[ids[(ids >= 0) & (ids < len(ends))]].ravel()


def open_disputes(
    layout: Layout, sources: Sources, unequal: Sequence[TraitOfType]
) -> set[_Dispute]:
    """The halo's checks compare partitions with each other, and only the dataset can judge.

    These are the ones for which it could not vouch for the owners of the edges.
    """
    has_all_edges = len(sources.ends) == len(layout.sides["edge"].types)
    if not has_all_edges or any(trait == DEGREE for _, _, trait in unequal):
        return {(Invariant.HALO, "edge"), (Invariant.HALO_COMPLETE, "degree")}
    knows_sources = layout.sides["node"].has_original_ids or sources.owners
    return set() if knows_sources else {(Invariant.HALO, "edge")}


def word_faults(
    layout: Layout, parts: Sequence[PartFiles], logs: Sequence[Log], disputes: set[_Dispute]
) -> None:
    """Move each log's faults to its errors. Those in `disputes` only name a suspect."""
    originals = {noun: _original_examples(layout, parts, noun, logs) for noun in NOUNS}
    for log in logs:
        for fault, items in log.faults.items():
            side, known = layout.sides[fault.noun], originals[fault.noun]
            type_name = side.types[fault.type_id] if fault.type_id >= 0 else None
            what = counted(items.count, fault.noun) + (f" of type {type_name}" if type_name else "")
            subject: dict[str, Any] = {"type": type_name, "feature": fault.feature}
            subject["count"] = items.count
            if fault.noun == "node" or log.has_edge_ids:
                kind, ids = _example_ids(items, known)
                what += f" ({examples(ids, kind)})"
                subject[f"{kind}_ids"] = ids[:EXAMPLE_COUNT].tolist()
            feature = f"feature {fault.feature}: " if fault.feature else ""
            message = f"{what}: {feature}{fault.problem}."
            if (fault.invariant, fault.topic) in disputes:
                message += " The fault may as well be that of the partitions that own the edges."
                subject["partitions"] = [log.partition]
            log.error(fault.invariant, message, **subject)
        log.faults.clear()


def _first(items: Items) -> list[int]:
    """One more than is shown, to tell that there are more."""
    ids: list[int] = items.ids[: EXAMPLE_COUNT + 1].tolist()
    return ids


def _example_ids(items: Items, known: Mapping[int, int]) -> tuple[str, Array]:
    if all(new_id in known for new_id in _first(items)):
        return "original", np.array([known[new_id] for new_id in _first(items)])
    return "new", np.array(_first(items))


def _original_examples(
    layout: Layout, parts: Sequence[PartFiles], noun: Noun, logs: Iterable[Log]
) -> dict[int, int]:
    """The original id of each example, from its owner's file, where there is one."""
    new_ids = sorted(
        {
            i
            for log in logs
            for f, items in log.faults.items()
            if f.noun == noun
            for i in _first(items)
        }
    )
    by_owner = defaultdict(list)
    owners, types = layout.sides[noun].locate(np.array(new_ids, np.int64))
    for new_id, owner, type_id in zip(new_ids, owners.tolist(), types.tolist(), strict=True):
        if owner >= 0:
            by_owner[owner].append((new_id, type_id))
    known = {}
    for owner, wanted in by_owner.items():
        part = Part(layout, owner, parts[owner])
        ids = original_ids(part, noun)
        for new_id, type_id in wanted:
            if type_id in ids:
                known[new_id] = int(ids[type_id][new_id - part.starts[noun][type_id]])
    return known

"""Everything that is worked out once, on the pool, before any partition is checked."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from afterrun.core.pool import Lost, Pool
from afterrun.partitions.arrays import Table
from afterrun.partitions.catalog import Catalog, label_by_features, make_catalog, uncatalogued_types
from afterrun.partitions.config import PartFiles
from afterrun.partitions.dataset import Dataset
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.layout import Layout
from afterrun.partitions.ledger import Ledger, make_ledger
from afterrun.partitions.log import Log
from afterrun.partitions.numbering import SAVE_IDS_ADVICE, check_coverage, label_table
from afterrun.partitions.originals import locate_miscounts, read_originals
from afterrun.partitions.sources import Sources

T = TypeVar("T")

_COMPARISONS = (Invariant.VALUES, Invariant.ENDS, Invariant.ASSIGNMENT)


@dataclass(frozen=True)
class Evidence:
    """Small: the arrays lie in the scratch folder. See `label_table` for `labels`."""

    sources: Sources
    labels: Table | None
    ledger: Ledger | None
    catalog: Catalog


def gather_evidence(
    layout: Layout,
    parts: Sequence[PartFiles],
    dataset: Dataset | None,
    assignment: Path | None,
    pool: Pool,
    log: Log,
) -> Evidence:
    def start(what: str, *calls: Callable[[], T], serves: Sequence[Invariant]) -> Iterator[T]:
        """Start the calls at once. Their outcomes are waited for only when they are asked for."""
        return _finished(pool.stream(operator.call, calls, what), what, serves, log)

    has_node_ids = layout.sides["node"].has_original_ids
    coverage = {
        noun: start(
            f"Reading the original {noun} ids",
            partial(check_coverage, layout, parts, noun),
            serves=[Invariant.COVERAGE],
        )
        for noun, side in layout.sides.items()
        if side.has_original_ids
    }
    ledgers = start(
        "Listing the partitions' edges",
        partial(make_ledger, layout, parts, needs_degrees=bool(dataset) and not has_node_ids),
        serves=[Invariant.HALO, Invariant.HALO_COMPLETE],
    )
    sources = read_originals(layout, dataset, assignment, pool, log)
    _note_missing_ids(layout, log)
    has_labels = False
    for noun, outcomes in coverage.items():
        for found in outcomes:
            log.absorb(found)
            has_labels |= noun == "node"
    if log.has_failed(Invariant.DATASET) and has_labels == has_node_ids:
        counting = partial(locate_miscounts, layout, sources)
        for found in start("Counting edges", counting, serves=[Invariant.COVERAGE]):
            log.absorb(found)

    types = uncatalogued_types(layout) if dataset or assignment else []
    shares = (types[i :: pool.workers] for i in range(min(pool.workers, len(types))))
    sorting = (partial(make_catalog, layout, sources, share) for share in shares)
    catalogs = start("Sorting the dataset", *sorting, serves=_COMPARISONS)
    if dataset and not has_node_ids:
        labelling = partial(label_by_features, layout, parts, sources)
        has_labels = bool(list(start("Hashing the nodes", labelling, serves=[Invariant.ENDS])))
    catalog = {key: entry for share in catalogs for key, entry in share.items()}
    labels = label_table(layout) if has_labels else None
    return Evidence(sources, labels, next(ledgers, None), catalog)


def _finished(
    outcomes: Iterator[T | Lost], what: str, serves: Sequence[Invariant], log: Log
) -> Iterator[T]:
    for outcome in outcomes:
        if isinstance(outcome, Lost):
            log.remarks.append(outcome.finding(what))
            log.skip("a worker was lost", *serves)
        else:
            yield outcome


def _note_missing_ids(layout: Layout, log: Log) -> None:
    if not layout.sides["node"].has_original_ids:
        reason = (
            "the partitions have no original node ids, so only order-free comparisons were made,"
            " which cannot tell apart nodes with equal features"
        )
        log.skip(reason, Invariant.COVERAGE, *_COMPARISONS, advice=SAVE_IDS_ADVICE)
    elif not layout.sides["edge"].has_original_ids:
        reason = "the partitions have no original edge ids"
        log.skip(reason, Invariant.COVERAGE, advice=SAVE_IDS_ADVICE)

"""The checks that need all verdicts: what must be alike in all partitions, or add up over them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from afterrun.core.findings import spans
from afterrun.partitions.arrays import Schema
from afterrun.partitions.catalog import Catalog
from afterrun.partitions.config import Noun
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.layout import Layout
from afterrun.partitions.log import Log
from afterrun.partitions.sources import Sources
from afterrun.partitions.traits import DEGREE, TraitOfType
from afterrun.partitions.verify import Verdict

_Form = Schema | None  # of a feature in one partition; `None` if it is absent there


def compare_schemas(
    layout: Layout, sources: Sources, verdicts: Sequence[Verdict], whole: Log
) -> None:
    """The odd ones out are those unlike the dataset, or else unlike the majority."""
    holders: dict[tuple[Noun, int], list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        for key in verdict.inventory.schemas:
            holders[key].append(verdict)
    for key, own in holders.items():
        type_name = layout.sides[key[0]].types[key[1]]
        for name in sorted({name for verdict in own for name in verdict.inventory.schemas[key]}):
            forms = [verdict.inventory.schemas[key].get(name) for verdict in own]
            if len(set(forms)) == 1:
                continue
            expected = sources.features.get(key)
            digest = (expected or {}).get(name)
            in_dataset = [] if expected is None else [digest.schema if digest else None]
            right = _right_form(forms, in_dataset)
            subject = {"type": type_name, "feature": name}
            if not right:
                partitions = [verdict.log.partition or 0 for verdict in own]
                found = " or ".join(sorted(set(map(_describe, forms))))
                message = (
                    f"The feature {type_name}/{name} is not alike in partitions"
                    f" {spans(partitions)}: it is {found}."
                )
                whole.error(Invariant.FEATURE_ROWS, message, partitions=partitions, **subject)
                continue
            for verdict, form in zip(own, forms, strict=True):
                if form not in right:
                    message = (
                        f"the feature {type_name}/{name} is {_describe(form)} here,"
                        f" and {_describe(right[0])} in other partitions."
                    )
                    verdict.log.error(Invariant.FEATURE_ROWS, message, **subject)


def _right_form(forms: list[_Form], in_dataset: list[_Form]) -> list[_Form]:
    """A list of the right form, which is empty if nothing tells."""
    ((commonest, count),) = Counter(forms).most_common(1)
    majority = [commonest] if 2 * count > len(forms) else []
    confirmed = [form for form in in_dataset if form in forms]
    # Absence from the dataset says less than a majority does: DGL adds features of its own.
    return (majority or confirmed) if confirmed == [None] else (confirmed or majority)


def _describe(form: _Form) -> str:
    return str(form or "absent")


def unequal_sums(
    layout: Layout, catalog: Catalog, verdicts: Sequence[Verdict]
) -> list[TraitOfType]:
    """The traits whose keys, over all partitions, are known not to be the dataset's."""
    sums, shares = Counter[TraitOfType](), Counter[TraitOfType]()
    for verdict in verdicts:
        sums.update(verdict.sums)
        shares.update(verdict.sums.keys())
    holder_counts = {
        noun: np.count_nonzero(np.diff(side.bounds.read()).reshape(layout.part_count, -1), axis=0)
        for noun, side in layout.sides.items()
    }
    return [
        key
        for key, entry in catalog.items()
        if shares[key] == holder_counts[key[0]][key[1]] and sums[key] % (1 << 64) != entry.total
    ]


def report_sums(layout: Layout, unequal: Sequence[TraitOfType], whole: Log) -> None:
    """For when each partition on its own could be part of the dataset. Told once for a type."""
    told = set()
    for noun, type_id, trait in unequal:
        if (noun, type_id) not in told:
            told.add((noun, type_id))
            type_name = layout.sides[noun].types[type_id]
            what = f"feature {trait.feature}" if trait.feature else trait.invariant.label
            message = (
                f"Taken together, the partitions' {noun}s of type {type_name} differ from the"
                f" original in their {'degrees' if trait == DEGREE else what}."
                " Without original ids, the partition at fault cannot be told."
            )
            whole.error(trait.invariant, message, type=type_name, feature=trait.feature)

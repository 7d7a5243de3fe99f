"""One partition while it is being checked."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from afterrun.core.errors import UnreadableFileError
from afterrun.partitions.arrays import Array
from afterrun.partitions.config import Noun, PartFiles
from afterrun.partitions.dgl_files import read_tensors
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.layout import Layout
from afterrun.partitions.log import Fault, Items, Log, Topic


class Part:
    def __init__(self, layout: Layout, index: int, files: PartFiles) -> None:
        self.layout, self.index, self.files = layout, index, files
        self.log = Log(index)
        self.starts = {noun: side.starts(index) for noun, side in layout.sides.items()}

    def span(self, noun: Noun) -> tuple[int, int]:
        """The new ids that it owns, over all types."""
        return self.starts[noun][0], self.starts[noun][-1]

    def size(self, noun: Noun, type_id: int) -> int:
        return self.starts[noun][type_id + 1] - self.starts[noun][type_id]

    def owned_types(self, noun: Noun) -> Iterator[int]:
        """The types of which it owns at least one item."""
        return (i for i, (start, end) in enumerate(pairwise(self.starts[noun])) if end > start)

    def new_ids(self, noun: Noun, type_id: int, mask: Array) -> Array:
        """The ids of the items that `mask` picks among those that it owns of one type."""
        return np.flatnonzero(mask) + self.starts[noun][type_id]

    def tensors(self, path: Path) -> dict[str, Array] | None:
        try:
            return read_tensors(self.layout.scope.file(path))
        except UnreadableFileError as error:
            self.log.unreadable(error)
            return None

    def report(
        self,
        invariant: Invariant,
        noun: Noun,
        ids: Array,
        problem: str,
        *,
        feature: str | None = None,
        rests_on: tuple[Topic, Array] | None = None,
    ) -> None:
        """Log a problem of the items with these new ids, if there are any.

        `rests_on` gives for each of them the item, maybe of another partition, that was trusted.
        """
        if not len(ids):
            return
        topic, witnesses = rests_on or (None, ids)
        _, types = self.layout.sides[noun].locate(ids)
        order = np.argsort(types, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(types[order])) + 1):
            fault = Fault(invariant, noun, int(types[rows[0]]), problem, feature, topic)
            self.log.faults.setdefault(fault, Items()).add(ids[rows], witnesses[rows])

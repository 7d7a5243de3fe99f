"""Comparing a partition with the dataset when its items do not say which rows they came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from afterrun.partitions import traits
from afterrun.partitions.arrays import Array
from afterrun.partitions.catalog import Catalog
from afterrun.partitions.config import Noun
from afterrun.partitions.features import FeatureKeys
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.keys import strangers
from afterrun.partitions.ledger import Ledger
from afterrun.partitions.part import Part
from afterrun.partitions.sources import Sources
from afterrun.partitions.structure import NO_EDGE_IDS, Graph
from afterrun.partitions.traits import Keyed, Trait, TraitOfType, feature_labels


@dataclass
class Matcher:
    """Matches one partition's keys with the catalog's, and adds them up in `sums`."""

    part: Part
    sources: Sources
    catalog: Catalog
    sums: dict[TraitOfType, int] = field(default_factory=dict)

    def match_nodes(self, keys: FeatureKeys, ledger: Ledger | None) -> None:
        part = self.part
        part.log.made(Invariant.VALUES, Invariant.ASSIGNMENT)
        for type_id in part.owned_types("node"):
            features = self._features("node", type_id, keys) if part.layout.has_dataset else {}
            if features is None:
                part.log.hindered(Invariant.VALUES, Invariant.ASSIGNMENT)
                continue
            labels = feature_labels(part.size("node", type_id), features)
            is_suspect = np.zeros(len(labels), bool)
            self._match_owned("node", type_id, traits.feature_traits(features, labels), is_suspect)
            self._match_owned("node", type_id, traits.owner_traits(labels, part.index), is_suspect)
            part.log.doubt("node", part.new_ids("node", type_id, is_suspect))
            if ledger and ledger.is_complete:
                own = slice(*part.starts["node"][type_id : type_id + 2])
                degrees = ledger.out_degrees.read()[own], ledger.in_degrees.read()[own]
                for trait, degree_keys in traits.degree_traits(labels, *degrees):
                    self.sums["node", type_id, trait] = int(degree_keys.sum())

    def match_edges(self, keys: FeatureKeys, graph: Graph | None, node_labels: Array) -> None:
        part = self.part
        part.log.made(Invariant.VALUES, Invariant.ENDS)
        for type_id in part.owned_types("edge"):
            if (features := self._features("edge", type_id, keys)) is None:
                part.log.hindered(Invariant.VALUES, Invariant.ENDS)
                continue
            labels = feature_labels(part.size("edge", type_id), features)
            is_suspect = np.zeros(len(labels), bool)
            if not part.layout.sides["edge"].has_original_ids:
                keyed = traits.feature_traits(features, labels)
                self._match_owned("edge", type_id, keyed, is_suspect)
            if not graph or not graph.is_whole:
                part.log.gaps.setdefault(Invariant.ENDS, part.log.obstacle)
            elif features and not part.log.has_edge_ids:
                part.log.gaps.setdefault(Invariant.ENDS, NO_EDGE_IDS)
            else:
                self._match_ends(graph, type_id, labels, node_labels, is_suspect)

    def _match_ends(
        self, graph: Graph, type_id: int, labels: Array, node_labels: Array, is_suspect: Array
    ) -> None:
        part, block = self.part, graph.rows(type_id)
        ends = node_labels.take(graph.sources[block]), node_labels.take(graph.destinations[block])
        is_suspect |= (ends[0] < 0) | (ends[1] < 0)
        if is_suspect.any():
            part.log.hindered(Invariant.ENDS)
        fans = graph.sources[block] if ("edge", type_id, traits.FAN) in self.catalog else None
        keyed = traits.end_traits(labels, *ends, fans)
        for trait, is_stranger, is_alike in self._match("edge", type_id, keyed, is_suspect):
            rows, twins = (np.flatnonzero(mask) + block.start for mask in (is_stranger, is_alike))
            graph.report_edges(part, Invariant.ENDS, rows, trait.problem, trait == traits.SOURCE)
            # Where some fans are wrong, others may have changed places unseen.
            part.log.doubt("edge", graph.edge_ids[block if trait == traits.FAN else twins])
            if trait == traits.DESTINATION:
                part.log.doubt("node", graph.node_ids[graph.destinations[twins]])

    def _match_owned(self, noun: Noun, type_id: int, keyed: Keyed, is_suspect: Array) -> None:
        for trait, is_stranger, _ in self._match(noun, type_id, keyed, is_suspect):
            ids = self.part.new_ids(noun, type_id, is_stranger)
            self.part.report(trait.invariant, noun, ids, trait.problem, feature=trait.feature)

    def _match(
        self, noun: Noun, type_id: int, keyed: Keyed, is_suspect: Array
    ) -> Iterator[tuple[Trait, Array, Array]]:
        """For each trait that fails: the surplus items, and all that look like one of them.

        Those are added to `is_suspect`, so that one flaw is not told again for each later trait.
        """
        for trait, keys in keyed:
            if not (entry := self.catalog.get((noun, type_id, trait))):
                self.part.log.hindered(trait.invariant)
                continue
            total = self.sums[noun, type_id, trait] = int(keys.sum())
            if entry.shares and total == entry.shares.read()[self.part.index]:
                continue  # just what it was assigned, which spares the search
            is_judged = np.ones(len(keys), bool) if trait.feature else ~is_suspect
            is_stranger = np.zeros(len(keys), bool)
            is_stranger[is_judged] = strangers(keys[is_judged], entry.keys.read())
            if is_stranger.any():
                is_alike = np.isin(keys, keys[is_stranger])
                is_suspect |= is_alike
                yield trait, is_stranger, is_alike

    def _features(self, noun: Noun, type_id: int, keys: FeatureKeys) -> dict[str, Array] | None:
        """The type's features, if each of the dataset's has its counterpart."""
        own = keys.get(type_id)
        return (
            own
            if own is not None and len(own) == len(self.sources.features[noun, type_id])
            else None
        )

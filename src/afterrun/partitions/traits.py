"""What tells items apart when there are no original ids: features, owner, and an edge's ends.

Each trait gives each item a 64-bit key, in the same way for the dataset and for a partition. A
partition's keys must all be among the dataset's, and those of all partitions must add up to them.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from afterrun.partitions.arrays import Array
from afterrun.partitions.config import Noun
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.keys import mixed


class Trait(NamedTuple):
    invariant: Invariant
    problem: str
    feature: str | None = None


TOGETHER = Trait(Invariant.VALUES, "the dataset has these feature values, but not together")
OWNER = Trait(Invariant.ASSIGNMENT, "the assignment gives this partition fewer such nodes")
DESTINATION = Trait(Invariant.ENDS, "the dataset has fewer such edges to this destination")
SOURCE = Trait(Invariant.ENDS, "the dataset has fewer such edges from this source")
FAN = Trait(Invariant.ENDS, "no source in the dataset has this set of edges into this partition")
DEGREE = Trait(Invariant.ENDS, "the nodes' degrees")  # only summed: no one partition decides them

TraitOfType = tuple[Noun, int, Trait]
Keyed = Iterator[tuple[Trait, Array]]


def feature_labels(count: int, features: Mapping[str, Array]) -> Array:
    """For each item, a hash of all its features that is not negative."""
    keys = mixed(count, *(features[name] for name in sorted(features)))
    return (keys >> np.uint64(1)).view(np.int64)


def feature_traits(features: Mapping[str, Array], labels: Array) -> Keyed:
    for name in sorted(features):
        # Mixed, or two small keys that are off in opposite ways would leave the sum as it is.
        keys = mixed(len(labels), features[name])
        yield Trait(Invariant.VALUES, "the dataset has fewer such rows", name), keys
    if len(features) > 1:
        yield TOGETHER, labels.view(np.uint64)


def owner_traits(labels: Array, owners: Array | int) -> Keyed:
    yield OWNER, mixed(len(labels), labels, owners)


def degree_traits(labels: Array, out_degrees: Array, in_degrees: Array) -> Keyed:
    yield DEGREE, mixed(len(labels), labels, out_degrees, in_degrees)


def end_traits(labels: Array, sources: Array, destinations: Array, fans: Array | None) -> Keyed:
    """The destination is the partition's own affair; the source may be another's.

    Sources with equal labels are told apart by their fans. `fans` is equal for the edges that
    lead from one node into one partition.
    """
    yield DESTINATION, (arrivals := mixed(len(labels), labels, destinations))
    yield SOURCE, (edges := mixed(len(labels), arrivals, sources))
    if fans is not None:
        distinct, fan_of_edge = np.unique(fans, return_inverse=True)
        fan_sums = np.zeros(len(distinct), np.uint64)
        np.add.at(fan_sums, fan_of_edge, arrivals)
        yield FAN, mixed(len(labels), edges, fan_sums[fan_of_edge])

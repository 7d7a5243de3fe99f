"""Findings about graph partitions."""

from afterrun.core.findings import Code

DEFAULT_MAX_IMBALANCE = 1.25  # the heaviest partition over the mean

_AGAIN = "Do not train on these partitions. Partition the graph again, then verify it again."

INVALID_PARTITION_CONFIG = Code(
    "invalid-partition-config",
    "error",
    "The partition config lacks an entry, or its types, maps and partitions do not fit together.",
    "Restore the config that was written with these partitions.",
)
WRONG_ID_RANGES = Code(
    "wrong-id-ranges",
    "error",
    "The config's id ranges overlap, leave a gap, or do not add up to its totals.",
    "Restore the config that was written with these partitions.",
)
MALFORMED_GRAPH = Code(
    "malformed-graph",
    "error",
    "A partition's graph has a bad reserved field or edge end, or its stored formats disagree.",
    _AGAIN,
)
WRONG_OWNERSHIP = Code(
    "wrong-ownership",
    "error",
    "A partition does not own exactly the nodes and edges of its ranges, once each and in order.",
    _AGAIN,
)
WRONG_TYPE_OR_OWNER = Code(
    "wrong-type-or-owner",
    "error",
    "A node's or edge's `_TYPE` or `part_id` disagrees with the range that holds its id.",
    _AGAIN,
)
MISPLACED_EDGE = Code(
    "misplaced-edge",
    "error",
    "An edge is not owned where its destination is, or an end has the wrong node type.",
    _AGAIN,
)
WRONG_HALO = Code(
    "wrong-halo",
    "error",
    "A halo node touches no edge, or a halo edge has other ends than in its own partition.",
    _AGAIN,
)
INCOMPLETE_HALO = Code(
    "incomplete-halo",
    "error",
    "A partition lacks halo edges that its writer and `halo_hops` call for.",
    _AGAIN,
)
INCONSISTENT_FEATURES = Code(
    "inconsistent-features",
    "error",
    "A feature does not have one row per owned item, or is not alike in all partitions.",
    _AGAIN,
)
LOST_OR_REPEATED = Code(
    "lost-or-repeated",
    "error",
    "A node or edge of the original graph is in no partition, or is owned more than once.",
    _AGAIN,
)
DATASET_MISMATCH = Code(
    "dataset-mismatch",
    "error",
    "The dataset's types or counts differ from the config's, or from what its own files hold.",
    "Check that this is the dataset that was partitioned, and that all its chunks are complete.",
)
WRONG_FEATURE_SCHEMA = Code(
    "wrong-feature-schema",
    "error",
    "A partition's feature names, dtypes or row shapes differ from the dataset's.",
    _AGAIN,
)
WRONG_FEATURE_VALUES = Code(
    "wrong-feature-values",
    "error",
    "A feature row differs from its row in the dataset.",
    _AGAIN,
)
WRONG_EDGE_ENDS = Code(
    "wrong-edge-ends",
    "error",
    "An edge joins other nodes than it does in the dataset.",
    _AGAIN,
)
WRONG_ASSIGNMENT = Code(
    "wrong-assignment",
    "error",
    "A node is not in the partition that the assignment gives it.",
    "Check that this is the assignment that was dispatched. If so, partition the graph again.",
)
DGL_LOAD_FAILED = Code(
    "dgl-load-failed",
    "error",
    "DGL could not load a partition, or its partition book disagrees with the config.",
    "Mend the other findings first. Then check that the trainer's DGL can read these files.",
)
PARTITION_IMBALANCE = Code(
    "partition-imbalance",
    "warning",
    "One partition has much more than its share, so the other machines will wait for it.",
    "Partition with `balance_edges=True`, and with the training mask as `balance_ntypes`.",
)
OUTDATED_PARTITION_CONFIG = Code(
    "outdated-partition-config",
    "warning",
    "The config names edge types by relation alone, which DGL 1.0 and later refuse to load.",
    "Convert it with DGL's tools/change_etype_to_canonical_etype.py.",
)
DATASET_MOVED = Code(
    "dataset-moved",
    "info",
    "The dataset is not at the absolute paths in its metadata; it was read from its own folder.",
    "Make the paths in metadata.json relative, so that DGL's tools find the files too.",
)

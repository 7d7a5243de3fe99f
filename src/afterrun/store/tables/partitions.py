"""The partitions of a graph: their verdicts, their sizes, and what was checked in each."""

from sqlalchemy import Integer, Text

from afterrun.store.tables.base import View, column, result_table
from afterrun.store.tables.runs import by_run

partition = result_table(
    "partition",
    column("partition", Integer, "The partition's number"),
    column("verdict", Text, "`passed`, `failed`, or `partial` if some check could not be made"),
    column("owned_nodes", Integer, "Nodes that the config gives it"),
    column("halo_nodes", Integer, "Copies of other partitions' nodes", optional=True),
    column("owned_edges", Integer, "Edges that the config gives it"),
    column("halo_edges", Integer, "Copies of other partitions' edges", optional=True),
    column("cut_edges", Integer, "Owned edges whose source is in another partition", optional=True),
    column("feature_bytes", Integer, "Size of its node and edge features", optional=True),
    column("training_nodes", Integer, "Owned nodes with `train_mask` set", optional=True),
    key=("partition",),
)

partition_check = result_table(
    "partition_check",
    column("partition", Integer, "The partition's number"),
    column("invariant", Text, "What must hold"),
    column("outcome", Text, "`passed`, `failed` or `not checked`, which includes checked in part"),
    column("note", Text, "Why it was not checked, or not in full; otherwise empty"),
    key=("partition", "invariant"),
)


def views() -> list[View]:
    return [
        View("partitions", "graph partition", by_run(partition)),
        View("partition_checks", "graph partition and invariant", by_run(partition_check)),
    ]

"""What must hold of a partitioned graph. Each invariant has a name in the store, and a code."""

from enum import Enum

from afterrun.core.codes import UNREADABLE_FILE
from afterrun.core.findings import Code
from afterrun.partitions import codes


class Invariant(Enum):
    CONFIG = "config", codes.INVALID_PARTITION_CONFIG
    RANGES = "id ranges", codes.WRONG_ID_RANGES
    DATASET = "dataset counts", codes.DATASET_MISMATCH
    FILES = "files", UNREADABLE_FILE
    STRUCTURE = "graph structure", codes.MALFORMED_GRAPH
    OWNERSHIP = "ownership", codes.WRONG_OWNERSHIP
    TYPES = "types and owners", codes.WRONG_TYPE_OR_OWNER
    PLACEMENT = "edge placement", codes.MISPLACED_EDGE
    HALO = "halo contents", codes.WRONG_HALO
    HALO_COMPLETE = "halo completeness", codes.INCOMPLETE_HALO
    FEATURE_ROWS = "feature consistency", codes.INCONSISTENT_FEATURES
    COVERAGE = "coverage", codes.LOST_OR_REPEATED
    SCHEMA = "feature schema", codes.WRONG_FEATURE_SCHEMA
    VALUES = "feature values", codes.WRONG_FEATURE_VALUES
    ENDS = "edge ends", codes.WRONG_EDGE_ENDS
    ASSIGNMENT = "assignment", codes.WRONG_ASSIGNMENT
    DGL_LOAD = "loading with DGL", codes.DGL_LOAD_FAILED

    def __init__(self, label: str, code: Code) -> None:
        self.label, self.code = label, code

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return getattr, (Invariant, self.name)  # by name: the value is a page of text


# These are about the graph as a whole. All others hold, or not, in each partition.
WHOLE_GRAPH = (Invariant.CONFIG, Invariant.RANGES, Invariant.DATASET)

"""Reading a partition's graph, and checking that it holds what the config gives it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from afterrun.core.errors import UnreadableFileError
from afterrun.partitions.arrays import Array, all_below, blocks, repeated, schema_of
from afterrun.partitions.config import NOUNS, Noun
from afterrun.partitions.dgl_files import read_graph
from afterrun.partitions.graph import MalformedGraphError, StoredGraph, edge_ends
from afterrun.partitions.graphbolt import UnknownPickleError, read_graphbolt
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.keys import mixed
from afterrun.partitions.log import Gap
from afterrun.partitions.part import Part

NO_EDGE_IDS = Gap(
    "the GraphBolt graph holds no edge ids", "Write the GraphBolt graphs with store_eids=True."
)
_RESERVED: dict[Noun, dict[str, str]] = {
    "node": {"_ID": "int64", "_TYPE": "int32", "inner_node": "uint8", "part_id": "int64"},
    "edge": {"_ID": "int64", "_TYPE": "int32", "inner_edge": "uint8"},
}


@dataclass(frozen=True)
class Graph:
    """A graph that is safe to index. Its owned edges come first, in the order of their ids.

    `sources` and `destinations` are rows of the node fields. `type_rows` has the row at which
    each type's owned edges start, and then that of the first halo edge. `is_whole` says that
    it holds each of its nodes and edges once, and no id that is in doubt.
    """

    fields: dict[Noun, dict[str, Array]]
    is_halo: Array
    sources: Array
    destinations: Array
    type_rows: list[int]
    is_whole: bool

    @property
    def node_ids(self) -> Array:
        return self.fields["node"]["_ID"]

    @property
    def edge_ids(self) -> Array:
        return self.fields["edge"]["_ID"]

    @property
    def halo_rows(self) -> slice:
        return slice(self.type_rows[-1], len(self.sources))

    def rows(self, type_id: int) -> slice:
        return slice(self.type_rows[type_id], self.type_rows[type_id + 1])

    def row_blocks(self, type_id: int) -> list[slice]:
        return blocks(self.type_rows[type_id], self.type_rows[type_id + 1])

    def report_edges(
        self, part: Part, invariant: Invariant, rows: Array, problem: str, is_source: bool = False
    ) -> None:
        """Log a problem with the ends of owned edges. A source may be wrong through its owner."""
        ids, sources = self.edge_ids[rows], self.node_ids[self.sources[rows]]
        part.report(
            invariant, "edge", ids, problem, rests_on=("node", sources) if is_source else None
        )
        part.log.doubt("edge", ids)


def stored_graphs(part: Part) -> Iterator[StoredGraph]:
    """DGL's graph, then GraphBolt's, as far as they are named and can be read."""
    for path, read in ((part.files.graph, read_graph), (part.files.graphbolt, read_graphbolt)):
        try:
            if path:
                yield read(part.layout.scope.file(path))
        except UnreadableFileError as error:
            part.log.unreadable(error)
            part.log.hindered(Invariant.STRUCTURE)
        except UnknownPickleError as error:
            reason = f"the GraphBolt file cannot be read safely: {error}"
            advice = "Do not load the file unless you know who wrote it. Write it again with DGL."
            part.log.obstacle = Gap(reason, advice)
            part.log.skip(reason, Invariant.FILES, Invariant.STRUCTURE, advice=advice)


def check_structure(part: Part, stored: StoredGraph, *copies: StoredGraph) -> Graph | None:
    """The graph, if further checks can be made on it. `copies` must hold the same graph."""
    log = part.log
    log.made(Invariant.STRUCTURE)
    try:
        fields, ends = _unpack(part, stored)
    except MalformedGraphError as error:
        log.error(Invariant.STRUCTURE, f"its graph is malformed: {error}.")
        return None
    for copy in copies:
        try:
            _compare_copy(fields, ends, *_unpack(part, copy))
        except MalformedGraphError as error:
            log.error(Invariant.STRUCTURE, f"its GraphBolt graph is unsound: {error}.")

    log.made(Invariant.OWNERSHIP)
    fields["node"]["_ID"] = fields["node"]["_ID"].astype(np.int64)
    is_halo = ~_check_ownership(part, "node", fields["node"], needs_order=True)
    if "_ID" not in fields["edge"]:
        log.has_edge_ids = False
        if not _number_edges(part, fields["edge"], is_owned=~is_halo[ends[1]]):
            return None
    is_owned = _check_ownership(part, "edge", fields["edge"], needs_order=not stored.is_graphbolt)
    is_whole = not log.has_failed(Invariant.OWNERSHIP)
    type_rows = [start - part.starts["edge"][0] for start in part.starts["edge"]]
    if stored.is_graphbolt or not is_whole:
        ids = fields["edge"]["_ID"] = fields["edge"]["_ID"].astype(np.int64)
        order = np.argsort(np.where(is_owned, ids, part.span("edge")[1]))
        fields["edge"] = {name: field[order] for name, field in fields["edge"].items()}
        ends = ends[0][order], ends[1][order]
        owned_ids = fields["edge"]["_ID"][: np.count_nonzero(is_owned)]
        type_rows = np.searchsorted(owned_ids, part.starts["edge"]).tolist()
    return Graph(fields, is_halo, *ends, type_rows, is_whole)


_Fields = dict[Noun, dict[str, Array]]
_Ends = tuple[Array, Array]


def _unpack(part: Part, stored: StoredGraph) -> tuple[_Fields, _Ends]:
    # The fields come first: their lengths vouch for the counts that the matrices are read with.
    fields = {noun: _reserved_fields(part, stored, noun) for noun in NOUNS}
    first, *others = stored.matrices
    ends = edge_ends(first, stored.node_count)
    for other in others:
        if not all(map(np.array_equal, ends, edge_ends(other, stored.node_count))):
            raise MalformedGraphError(f"its {first.form} and {other.form} forms have other edges")
    return fields, ends


def _reserved_fields(part: Part, stored: StoredGraph, noun: Noun) -> dict[str, Array]:
    count = stored.node_count if noun == "node" else stored.edge_count
    needed = {"_TYPE"} if len(part.layout.sides[noun].types) > 1 else set()
    if not stored.is_graphbolt:
        needed |= {"_ID", f"inner_{noun}"}
    elif noun == "node":
        needed = {"_ID"}
    fields = {}
    for name, dtype in _RESERVED[noun].items():
        if (field := stored.fields[noun].get(name)) is None:
            if name in needed:
                raise MalformedGraphError(f"it lacks the {noun} field {name}")
            continue
        if field.shape != (count,) or field.dtype.kind not in "iu":
            raise MalformedGraphError(f"its {noun} field {name} is not {count:,} integers")
        if field.dtype != dtype and not stored.is_graphbolt:  # GraphBolt narrows what it can
            message = f"the {noun} field {name} is {schema_of(field).dtype}, not {dtype}."
            part.log.error(Invariant.STRUCTURE, message)
        fields[name] = field.astype(np.int64, copy=False) if name == "_ID" else field
    return fields


def _compare_copy(fields: _Fields, ends: _Ends, copy_fields: _Fields, copy_ends: _Ends) -> None:
    for name, field in copy_fields["node"].items():
        if not np.array_equal(field, fields["node"].get(name, field)):
            raise MalformedGraphError(f"its node field {name} differs from graph.dgl's")
    shared = [name for name in fields["edge"] if name in copy_fields["edge"]]
    keys, copy_keys = (
        np.sort(mixed(len(pair[0]), *pair, *(by_noun["edge"][name] for name in shared)))
        for by_noun, pair in ((fields, ends), (copy_fields, copy_ends))
    )
    if not np.array_equal(keys, copy_keys):
        raise MalformedGraphError("its edges differ from graph.dgl's")


def _number_edges(part: Part, fields: dict[str, Array], is_owned: Array) -> bool:
    """Give edges without ids the ids of their type's range, in any order; halo edges get -1."""
    types = fields.get("_TYPE", np.zeros(len(is_owned), int))[is_owned]
    sizes = np.diff(part.starts["edge"])
    is_countable = all_below(types, len(sizes))
    if not is_countable or not np.array_equal(np.bincount(types, minlength=len(sizes)), sizes):
        message = "the edges that end at its nodes are not, type by type, as many as edge_map says."
        part.log.error(Invariant.OWNERSHIP, message)
        return False
    fields["_ID"] = np.full(len(is_owned), -1)
    fields["_ID"][np.flatnonzero(is_owned)[np.argsort(types)]] = np.arange(*part.span("edge"))
    return True


def _check_ownership(part: Part, noun: Noun, fields: dict[str, Array], needs_order: bool) -> Array:
    """Which rows have an id of the partition's own ranges."""

    def report(ids: Array, problem: str) -> None:
        part.report(Invariant.OWNERSHIP, noun, ids, problem)
        part.log.doubt(noun, ids)

    ids, (start, end) = fields["_ID"], part.span(noun)
    size = end - start
    is_in_order = len(ids) >= size and all(
        np.array_equal(ids[rows], np.arange(start + rows.start, start + rows.stop))
        for rows in blocks(0, size)
    )
    rest = slice(size if is_in_order else 0, None)
    is_owned = np.ones(len(ids), bool)
    is_owned[rest] = (ids[rest] >= start) & (ids[rest] < end)
    is_plain = is_in_order and not is_owned[rest].any()
    if not is_plain:
        copies = np.bincount(ids[is_owned] - start, minlength=size)
        report(np.flatnonzero(copies == 0) + start, "missing from the graph")
        report(np.flatnonzero(copies > 1) + start, "stored more than once")
        if needs_order and (copies == 1).all():
            # DistDGL takes an owned item's row to be its id minus the partition's first id.
            is_astray = is_owned & (ids != np.arange(start, start + len(ids)))
            report(ids[is_astray], "not in the row that its id calls for")
    if (inner := fields.get(f"inner_{noun}")) is not None and (is_wrong := inner != is_owned).any():
        report(ids[is_wrong & is_owned], "in its ranges, but not marked as owned")
        report(ids[is_wrong & ~is_owned], "marked as owned, but not in its ranges")
    if noun == "node" or part.log.has_edge_ids:
        halo = ids[rest] if is_plain else ids[~is_owned]
        part.report(Invariant.OWNERSHIP, noun, repeated(halo), "stored in the halo more than once")
        if not all_below(halo, total := part.layout.sides[noun].total):
            unknown, problem = halo[(halo < 0) | (halo >= total)], "in the halo, but in no range"
            part.report(Invariant.OWNERSHIP, noun, unknown, problem, rests_on=(noun, unknown))
    return is_owned

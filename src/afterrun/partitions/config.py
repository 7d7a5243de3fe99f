"""The partition config: which ids each partition owns, and where its files are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from afterrun.core.findings import counted, some
from afterrun.core.limits import MAX_PARTITIONS
from afterrun.core.scope import Scope
from afterrun.core.text import read_json

Noun = Literal["node", "edge"]
NOUNS: tuple[Noun, ...] = ("node", "edge")
DEFAULT_TYPES: dict[Noun, str] = {"node": "_N", "edge": "_N:_E:_N"}

_MAX_COUNT = 1 << 48
Count = Annotated[int, msgspec.Meta(ge=0, le=_MAX_COUNT)]
Name = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")]  # may become part of a path
# Older configs give only the end of each range. Not `Count`: msgspec crashes on a union of a
# constrained number and a tuple.
_Map = list[tuple[int, int] | int]


class InvalidConfigError(Exception):
    """The config is JSON, but does not describe a partitioned graph."""


class _Entry(msgspec.Struct):
    node_feats: Name
    edge_feats: Name
    part_graph: Name | None = None
    part_graph_graphbolt: Name | None = None


class _Document(msgspec.Struct):
    num_parts: Annotated[int, msgspec.Meta(ge=1, le=MAX_PARTITIONS)]
    num_nodes: Count
    num_edges: Count
    node_map: dict[Name, _Map] | _Map
    edge_map: dict[Name, _Map] | _Map
    graph_name: str
    halo_hops: Count = 1
    ntypes: dict[Name, int] = msgspec.field(default_factory=lambda: {DEFAULT_TYPES["node"]: 0})
    etypes: dict[Name, int] = msgspec.field(default_factory=lambda: {DEFAULT_TYPES["edge"]: 0})


@dataclass(frozen=True)
class PartFiles:
    """The files of one partition. Those of original ids are optional, and may not exist."""

    graph: Path | None
    graphbolt: Path | None
    features: dict[Noun, Path]
    original_ids: dict[Noun, Path]

    def paths(self) -> tuple[Path, ...]:
        graphs = (path for path in (self.graph, self.graphbolt) if path)
        return (*graphs, *self.features.values(), *self.original_ids.values())


@dataclass(frozen=True)
class IdMap:
    """The new ids of nodes or of edges: `ranges[type id][partition]` is a start and an end."""

    types: tuple[str, ...]
    ranges: list[list[tuple[int, int]]]
    declared_total: int


@dataclass(frozen=True)
class Config:
    path: Path
    halo_hops: int
    maps: dict[Noun, IdMap]
    parts: tuple[PartFiles, ...]


def read_config(path: Path, scope: Scope) -> Config:
    entries = read_json(scope.file(path), dict[str, Any])
    try:
        document = msgspec.convert(entries, _Document)
    except msgspec.ValidationError as error:
        raise InvalidConfigError(str(error)) from error
    count = document.num_parts
    maps: dict[Noun, IdMap] = {
        "node": _id_map("node", document.ntypes, document.node_map, document.num_nodes, count),
        "edge": _id_map("edge", document.etypes, document.edge_map, document.num_edges, count),
    }
    node_types = set(maps["node"].types)
    for edge_type in maps["edge"].types:
        if ":" in edge_type and not set(end_names(edge_type) or [""]) <= node_types:
            raise InvalidConfigError(f"edge type {edge_type} does not join two of its node types")
    parts = tuple(_part_files(path.parent, entries, f"part-{i}") for i in range(count))
    return Config(path, document.halo_hops, maps, parts)


def end_names(edge_type: str) -> tuple[str, str] | None:
    """The node types in `source:relation:destination`; `None` for a name of another form."""
    words = edge_type.split(":")
    return (words[0], words[2]) if len(words) == 3 else None


def _id_map(
    noun: Noun, type_ids: dict[str, int], by_type: dict[str, _Map] | _Map, total: int, parts: int
) -> IdMap:
    types = tuple(sorted(type_ids, key=type_ids.__getitem__))
    if not types or sorted(type_ids.values()) != list(range(len(types))):
        raise InvalidConfigError(f"the ids of its {noun} types are not 0, 1, 2 and so on")
    if isinstance(by_type, list):
        by_type = {types[0]: by_type}
    if odd := sorted(set(types) ^ set(by_type)):
        raise InvalidConfigError(f"only one of {noun}_map and {noun[0]}types lists {some(odd)}")
    for name, ranges in by_type.items():
        if len(ranges) != parts:
            found = f"{counted(len(ranges), 'range')} for {counted(parts, 'partition')}"
            raise InvalidConfigError(f"{noun}_map gives {name} {found}")
    return IdMap(types, [_ranges(by_type[name]) for name in types], total)


def _ranges(entries: _Map) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for entry in entries:
        ranges.append((ranges[-1][1] if ranges else 0, entry) if isinstance(entry, int) else entry)
    if min(map(min, ranges)) < 0 or max(map(max, ranges)) > _MAX_COUNT:
        raise InvalidConfigError(f"one of its maps has an id below 0 or above {_MAX_COUNT:,}")
    return ranges


def _part_files(folder: Path, entries: dict[str, Any], key: str) -> PartFiles:
    if key not in entries:
        raise InvalidConfigError(f"it has no entry {key}")
    try:
        entry = msgspec.convert(entries[key], _Entry)
    except msgspec.ValidationError as error:
        raise InvalidConfigError(f"{error} in {key}") from error
    graph, graphbolt = (
        folder / name if name else None for name in (entry.part_graph, entry.part_graph_graphbolt)
    )
    if not (first := graph or graphbolt):
        raise InvalidConfigError(f"{key} names no graph file")
    return PartFiles(
        graph,
        graphbolt,
        {"node": folder / entry.node_feats, "edge": folder / entry.edge_feats},
        {noun: first.parent / f"orig_{noun[0]}ids.dgl" for noun in NOUNS},
    )

"""The metadata of a chunked dataset: its types, its counts, and where its chunks are."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from afterrun.core.errors import reading
from afterrun.core.scope import Scope
from afterrun.core.text import read_json
from afterrun.partitions.config import Count, Name, Noun

Format = Literal["csv", "numpy", "parquet"]


class _Format(msgspec.Struct):
    # `delimiter` is left out: DGL's pipeline ignores it, so it is often not what the file uses.
    name: Format


class _Files(msgspec.Struct):
    format: _Format
    data: list[Name]


class _Document(msgspec.Struct):
    node_type: list[str]
    edge_type: list[str]
    edges: dict[str, _Files]
    num_nodes_per_type: list[Count] | None = None
    num_edges_per_type: list[Count] | None = None
    num_nodes_per_chunk: list[list[Count]] = []
    num_edges_per_chunk: list[list[Count]] = []
    node_data: dict[str, dict[str, _Files]] = {}
    edge_data: dict[str, dict[str, _Files]] = {}


@dataclass(frozen=True)
class Chunks:
    """The files that make one array, in order."""

    format: Format
    paths: tuple[Path, ...]


@dataclass(frozen=True)
class Dataset:
    """`moved` maps each absolute path that leads nowhere to where the file is now, if anywhere."""

    path: Path
    counts: dict[Noun, dict[str, int]]
    edges: dict[str, Chunks]
    features: dict[Noun, dict[str, dict[str, Chunks]]]
    moved: dict[Path, Path | None]

    def paths(self) -> Iterator[Path]:
        for by_name in (
            self.edges,
            *self.features["node"].values(),
            *self.features["edge"].values(),
        ):
            for chunks in by_name.values():
                yield from chunks.paths


def read_dataset(path: Path, scope: Scope) -> Dataset:
    document = read_json(scope.file(path), _Document)
    moved: dict[Path, Path | None] = {}

    def locate(name: str) -> Path:
        given = Path(name)
        if not given.is_absolute() or _exists(given, scope):
            return path.parent / given
        tails = (path.parent.joinpath(*given.parts[i:]) for i in range(1, len(given.parts))[-16:])
        moved[given] = next((tail for tail in tails if _exists(tail, scope)), None)
        return moved[given] or given

    def chunks(by_name: dict[str, _Files]) -> dict[str, Chunks]:
        return {
            name: Chunks(files.format.name, tuple(map(locate, files.data)))
            for name, files in by_name.items()
        }

    nodes = document.num_nodes_per_type or list(map(sum, document.num_nodes_per_chunk))
    edges = document.num_edges_per_type or list(map(sum, document.num_edges_per_chunk))
    with reading(path):
        counts: dict[Noun, dict[str, int]] = {
            "node": _counts("node", document.node_type, nodes, set(document.node_data)),
            "edge": _counts(
                "edge", document.edge_type, edges, {*document.edges, *document.edge_data}
            ),
        }
        if unlisted := sorted(set(document.edge_type) - set(document.edges)):
            raise ValueError(f"`edges` gives no files for {unlisted[0]}")
    features: dict[Noun, dict[str, dict[str, Chunks]]] = {
        "node": {name: chunks(by_name) for name, by_name in document.node_data.items()},
        "edge": {name: chunks(by_name) for name, by_name in document.edge_data.items()},
    }
    return Dataset(path, counts, chunks(document.edges), features, moved)


def dataset_names(dataset: Dataset, noun: Noun, types: tuple[str, ...]) -> list[str | None]:
    """The dataset's name for each of a config's types. Old configs give only an edge's relation."""
    names = {name: name for name in dataset.counts[noun]}
    if noun == "edge":
        relations = {name: name.split(":")[1] for name in names if ":" in name}
        uses = Counter(relations.values())
        names |= {relation: name for name, relation in relations.items() if uses[relation] == 1}
    return [names.get(name) for name in types]


def _exists(path: Path, scope: Scope) -> bool:
    return scope.allows(path) and os.path.exists(path)


def _counts(noun: Noun, types: list[str], counts: list[int], used: set[str]) -> dict[str, int]:
    if len(counts) != len(types) or len(set(types)) != len(types):
        raise ValueError(
            f"neither num_{noun}s_per_type nor num_{noun}s_per_chunk has one entry per {noun} type"
        )
    if unknown := sorted(used - set(types)):
        raise ValueError(f"it gives files for {unknown[0]}, which {noun}_type does not list")
    return dict(zip(types, counts, strict=True))

"""A random graph as a chunked dataset, an assignment, and the partitions of DGL's pipeline.

DGL itself writes the binary files. Original ids are shuffled, as real writers leave them.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ByType = dict[str, Array]


@dataclass(frozen=True)
class Graph:
    """`edges` has rows of source and destination. Features are keyed `type/name`."""

    owners: ByType
    edges: ByType
    node_features: ByType
    edge_features: ByType
    part_count: int


def random_graph(
    node_count: int, edge_count: int, part_count: int, columns: int, type_count: int = 2
) -> Graph:
    """`type_count` node types, and one edge type more."""
    random = np.random.default_rng(0)
    nodes, edges = node_count // type_count, edge_count // (type_count + 1)
    names = [f"kind{i}" for i in range(type_count)]
    relations = [f"{name}:follows:{names[i - 1]}" for i, name in enumerate(names)]
    edge_types = [*relations, "kind0:likes:kind0"]
    node_features: ByType = {}
    for name in names:
        node_features[f"{name}/feat"] = random.random((nodes, columns), np.float32)
        node_features[f"{name}/label"] = random.integers(10, size=nodes)
        node_features[f"{name}/train_mask"] = random.random(nodes) < 0.6
    return Graph(
        {name: random.permutation(nodes) % part_count for name in names},
        {name: random.integers(nodes, size=(edges, 2)) for name in edge_types},
        node_features,
        {f"{name}/weight": random.random(edges, np.float32) for name in edge_types},
        part_count,
    )


def write_set(root: Path, graph: Graph, chunk_count: int) -> None:
    write_dataset(root / "dataset", graph, chunk_count)
    write_assignment(root / "assignment", graph)
    write_partitions(root / "partitions", graph)


def write_dataset(folder: Path, graph: Graph, chunk_count: int) -> None:
    def files(key: str, array: Array, kind: str) -> dict[str, Any]:
        stem, suffix = key.replace(":", "-").replace("/", "-"), "csv" if kind == "csv" else "npy"
        names = [f"{stem}-{i}.{suffix}" for i in range(chunk_count)]
        for name, chunk in zip(names, np.array_split(array, chunk_count), strict=True):
            (_write_lines if kind == "csv" else np.save)(folder / name, chunk)
        return {"format": {"name": kind, "delimiter": " "}, "data": names}

    def by_type(features: ByType) -> dict[str, dict[str, Any]]:
        listed: dict[str, dict[str, Any]] = {}
        for key, array in features.items():
            type_name, name = key.split("/")
            listed.setdefault(type_name, {})[name] = files(key, array, "numpy")
        return listed

    folder.mkdir(parents=True)
    metadata = {
        "graph_name": "graph",
        "node_type": list(graph.owners),
        "num_nodes_per_type": [len(owners) for owners in graph.owners.values()],
        "edge_type": list(graph.edges),
        "num_edges_per_type": [len(edges) for edges in graph.edges.values()],
        "edges": {name: files(name, edges, "csv") for name, edges in graph.edges.items()},
        "node_data": by_type(graph.node_features),
        "edge_data": by_type(graph.edge_features),
    }
    (folder / "metadata.json").write_text(json.dumps(metadata, indent=1) + "\n")


def write_assignment(folder: Path, graph: Graph) -> None:
    folder.mkdir(parents=True)
    for name, owners in graph.owners.items():
        _write_lines(folder / f"{name}.txt", owners[:, None])
    meta = {"version": "1.0.0", "num_parts": graph.part_count, "algo_name": "random"}
    (folder / "partition_meta.json").write_text(json.dumps(meta) + "\n")


def write_partitions(folder: Path, graph: Graph) -> None:
    os.environ.setdefault("DGLBACKEND", "pytorch")
    import dgl
    import torch

    def tensors(arrays: ByType) -> dict[str, Any]:
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    end_types = {name: name.split(":")[::2] for name in graph.edges}
    edge_owners = {n: graph.owners[end_types[n][1]][e[:, 1]] for n, e in graph.edges.items()}
    nodes, edges = (_Numbering(owners, graph.part_count) for owners in (graph.owners, edge_owners))
    config: dict[str, Any] = {"graph_name": "graph", "num_parts": graph.part_count, "halo_hops": 1}
    config |= nodes.config("node") | edges.config("edge")
    for part in range(graph.part_count):
        ends = np.hstack(
            [
                [
                    nodes.new_ids[end][graph.edges[name][ids, i]]
                    for i, end in enumerate(end_types[name])
                ]
                for name, ids in edges.members[part].items()
            ]
        )
        owned = nodes.owned(part)
        ids = np.append(owned, np.setdiff1d(ends[0], owned))
        rows = np.empty(config["num_nodes"], int)
        rows[ids] = np.arange(len(ids))
        local = dgl.graph(tuple(torch.from_numpy(rows[ends])), num_nodes=len(ids))
        local.ndata.update(tensors(nodes.fields("node", ids, len(owned))))
        local.edata.update(tensors(edges.fields("edge", edges.owned(part), ends.shape[1])))
        home = folder / f"part{part}"
        dgl.save_graphs(str(home / "graph.dgl"), [local])
        for name, arrays in {
            "node_feat": nodes.rows(graph.node_features, part),
            "edge_feat": edges.rows(graph.edge_features, part),
            "orig_nids": nodes.members[part],
            "orig_eids": edges.members[part],
        }.items():
            dgl.data.utils.save_tensors(str(home / f"{name}.dgl"), tensors(arrays))
        config[f"part-{part}"] = {
            "node_feats": f"{home.name}/node_feat.dgl",
            "edge_feats": f"{home.name}/edge_feat.dgl",
            "part_graph": f"{home.name}/graph.dgl",
        }
    (folder / "metadata.json").write_text(json.dumps(config))


class _Numbering:
    """New ids: partition by partition, type by type within each, and then in random order."""

    def __init__(self, owners: ByType, part_count: int) -> None:
        random = np.random.default_rng(1)
        self.members: list[ByType] = [{} for _ in range(part_count)]
        for name, owner in owners.items():
            sizes = np.bincount(owner, minlength=part_count)
            groups = np.split(np.argsort(owner), np.cumsum(sizes)[:-1])
            for members, ids in zip(self.members, groups, strict=True):
                members[name] = random.permutation(ids)
        self.new_ids = {name: np.empty(len(owner), int) for name, owner in owners.items()}
        self._bounds = [0]
        for members in self.members:
            for name, ids in members.items():
                self.new_ids[name][ids] = self._bounds[-1] + np.arange(len(ids))
                self._bounds.append(self._bounds[-1] + len(ids))
        self._types = list(owners)

    def config(self, noun: str) -> dict[str, Any]:
        ranges = np.column_stack([self._bounds[:-1], self._bounds[1:]]).tolist()
        return {
            f"num_{noun}s": self._bounds[-1],
            f"{noun[0]}types": {name: i for i, name in enumerate(self._types)},
            f"{noun}_map": {n: ranges[i :: len(self._types)] for i, n in enumerate(self._types)},
        }

    def owned(self, part: int) -> Array:
        return np.arange(*(self._bounds[i * len(self._types)] for i in (part, part + 1)))

    def fields(self, noun: str, ids: Array, owned_count: int) -> ByType:
        slots = np.searchsorted(self._bounds, ids, side="right") - 1
        return {
            "_ID": ids,
            "_TYPE": (slots % len(self._types)).astype(np.int32),
            f"inner_{noun}": (np.arange(len(ids)) < owned_count).astype(np.uint8),
        }

    def rows(self, features: ByType, part: int) -> ByType:
        return {
            key: array[self.members[part][key.split("/")[0]]] for key, array in features.items()
        }


def _write_lines(path: Path, rows: Array) -> None:
    line = " ".join(["%d"] * rows.shape[1]) + "\n"
    path.write_text(line * len(rows) % tuple(rows.ravel().tolist()))

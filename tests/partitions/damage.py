"""Ways to alter a set of partitions in place, each with the verdict that it should get."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import dgl
import numpy as np
import torch
from dgl.data.utils import load_tensors, save_tensors
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
Verdict = Literal["fail", "pass"]

ID, TYPE = "_ID", "_TYPE"
NODE_FEAT, EDGE_FEAT = "node_feat.dgl", "edge_feat.dgl"
ORIG_NIDS, ORIG_EIDS = "orig_nids.dgl", "orig_eids.dgl"
GRAPH = "graph.dgl"


class NotApplicableError(Exception):
    """The set lacks what this kind would damage. Raised before anything is written."""


def to_arrays(tensors: Any) -> Arrays:
    return {name: tensors[name].numpy().copy() for name in sorted(tensors)}


def to_tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array.copy()) for name, array in arrays.items()}


def differs(rows: Array, row: Array) -> Array:
    """Which of `rows` differ from `row` in at least one byte."""
    as_bytes = np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1)
    return np.asarray((as_bytes != np.frombuffer(row.tobytes(), np.uint8)).any(axis=1))


@dataclass
class Structure:
    """One graph.dgl as plain arrays."""

    path: Path
    src: Array
    dst: Array
    ndata: Arrays
    edata: Arrays
    formats: list[str]

    @classmethod
    def load(cls, path: Path) -> Structure:
        (graph,), _ = dgl.load_graphs(str(path))
        formats = graph.formats()["created"]
        src, dst = (ids.numpy().copy() for ids in graph.edges(order="eid"))
        return cls(path, src, dst, to_arrays(graph.ndata), to_arrays(graph.edata), formats)

    def save(self) -> None:
        ends = torch.from_numpy(self.src), torch.from_numpy(self.dst)
        graph = dgl.graph(ends, num_nodes=len(self.ndata[ID]))
        graph.ndata.update(to_tensors(self.ndata))
        graph.edata.update(to_tensors(self.edata))
        dgl.save_graphs(str(self.path), [graph], formats=self.formats)

    @property
    def inner_nodes(self) -> Array:
        return np.asarray(self.ndata["inner_node"] != 0)

    @property
    def inner_edges(self) -> Array:
        return np.asarray(self.edata["inner_edge"] != 0)

    def nodes_like(self, node: int) -> Array:
        """Mask of the other nodes of the same type."""
        types = self.ndata.get(TYPE, np.zeros(len(self.ndata[ID])))
        return np.asarray((types == types[node]) & (np.arange(len(types)) != node))

    def edge_with_id(self, edge_id: int) -> int:
        return int(np.flatnonzero(self.edata[ID] == edge_id)[0])

    def keep_edges(self, rows: Array) -> None:
        self.src, self.dst = self.src[rows], self.dst[rows]
        self.edata = {name: array[rows] for name, array in self.edata.items()}


class Target:
    """A set on disk, one partition chosen in it, and the source of further choices."""

    def __init__(self, root: Path, seed: int) -> None:
        self.root = root
        self.rng = np.random.default_rng(seed)
        configs = sorted((root / "partitions").glob("*.json"))
        if len(configs) != 1:
            raise NotApplicableError(f"expected one partitions/*.json, found {len(configs)}")
        self.config_path = configs[0]
        self.config: dict[str, Any] = json.loads(self.config_path.read_text(encoding="utf-8"))
        self.parts: int = self.config["num_parts"]
        self.part = int(self.rng.integers(self.parts))

    def save_config(self) -> None:
        self.config_path.write_text(json.dumps(self.config, indent=2) + "\n", encoding="utf-8")

    def inside(self, relative: str) -> Path:
        """An existing file of the set. A path or link that leads out of the set is refused."""
        path = (self.root / relative).resolve()
        if not path.is_relative_to(self.root.resolve()) or not path.is_file():
            raise NotApplicableError(f"{relative} is not a file inside the set")
        return path

    def file(self, name: str, part: int | None = None) -> Path:
        return self.inside(f"partitions/part{self.part if part is None else part}/{name}")

    def structure(self, part: int | None = None) -> Structure:
        return Structure.load(self.file(GRAPH, part))

    def read(self, name: str) -> Arrays:
        return to_arrays(load_tensors(str(self.file(name))))

    def write(self, name: str, arrays: Arrays) -> None:
        save_tensors(str(self.file(name)), to_tensors(arrays))

    def pick(self, mask: Array | Sequence[bool], what: str) -> int:
        """The position of one true entry."""
        candidates = np.flatnonzero(mask)
        if not len(candidates):
            raise NotApplicableError(f"partition {self.part} has no {what}")
        return int(self.rng.choice(candidates))

    def pick_feature(self, arrays: Arrays, accept: Callable[[Array], bool] | None = None) -> str:
        usable = [len(a) > 1 and (accept is None or accept(a)) for a in arrays.values()]
        return list(arrays)[self.pick(usable, "suitable feature")]

    def pick_range(self, map_name: str) -> tuple[str, int, int]:
        """A type of which this partition owns two or more, and their id range."""
        ranges = {name: r[self.part] for name, r in sorted(self.config[map_name].items())}
        usable = [end - start > 1 for start, end in ranges.values()]
        name = list(ranges)[self.pick(usable, "type with two members")]
        return name, ranges[name][0], ranges[name][1]

    def other_part(self) -> int:
        return self.pick(np.arange(self.parts) != self.part, "sibling partition")


@dataclass(frozen=True)
class Kind:
    apply: Callable[[Target], str]
    expect: Verdict


KINDS: dict[str, Kind] = {}


def kind(expect: Verdict = "fail") -> Callable[[Callable[[Target], str]], Callable[[Target], str]]:
    def register(function: Callable[[Target], str]) -> Callable[[Target], str]:
        KINDS[function.__name__.replace("_", "-")] = Kind(function, expect)
        return function

    return register


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f"


def rows_of(arrays: Arrays, type_name: str) -> list[str]:
    """Keys of a feature or original-id file that belong to one type."""
    return [key for key in arrays if key.partition("/")[0] == type_name]


# Edges


def rewire(target: Target, side: Literal["src", "dst"], inner: bool) -> str:
    graph = target.structure()
    edge = target.pick(graph.inner_edges == inner, "owned edge" if inner else "halo edge")
    ends: Array = getattr(graph, side)
    candidates = graph.nodes_like(ends[edge])
    if side == "dst":
        candidates &= graph.inner_nodes == inner
    ends[edge] = target.pick(candidates, "second node of that type")
    graph.save()
    return f"edge {graph.edata[ID][edge]} has another {side}"


@kind()
def rewire_src(target: Target) -> str:
    """One owned edge starts at another node of the right type."""
    return rewire(target, "src", inner=True)


@kind()
def rewire_dst(target: Target) -> str:
    """One owned edge ends at another owned node of the right type."""
    return rewire(target, "dst", inner=True)


@kind()
def rewire_halo_edge(target: Target) -> str:
    """One halo edge starts at another node (partition_graph output only)."""
    return rewire(target, "src", inner=False)


@kind()
def scramble_src(target: Target) -> str:
    """The sources of one edge type are rotated among its edges; all degrees are kept."""
    graph = target.structure()
    name, start, end = target.pick_range("edge_map")
    edges = np.flatnonzero((graph.edata[ID] >= start) & (graph.edata[ID] < end))
    target.pick(graph.src[edges] != graph.src[edges[0]], "two distinct sources")
    graph.src[edges] = np.roll(graph.src[edges], 1)
    graph.save()
    return f"sources of {name} rotated"


@kind()
def drop_edge(target: Target) -> str:
    """One owned edge is missing from the graph file only."""
    graph = target.structure()
    edge = target.pick(graph.inner_edges, "owned edge")
    edge_id = graph.edata[ID][edge]
    graph.keep_edges(np.delete(np.arange(len(graph.src)), edge))
    graph.save()
    return f"edge {edge_id} removed"


@kind()
def drop_edge_everywhere(target: Target) -> str:
    """One edge is lost, and ids, features and config are all adjusted to agree."""
    name, start, end = target.pick_range("edge_map")
    lost = int(target.rng.integers(start, end))
    graphs = [target.structure(part) for part in range(target.parts)]
    for file in (EDGE_FEAT, ORIG_EIDS):
        if target.file(GRAPH).with_name(file).exists():
            arrays = target.read(file)
            for key in rows_of(arrays, name):
                arrays[key] = np.delete(arrays[key], lost - start, axis=0)
            target.write(file, arrays)
    for graph in graphs:
        graph.keep_edges(graph.edata[ID] != lost)
        graph.edata[ID] -= graph.edata[ID] > lost
        graph.save()
    for ranges in target.config["edge_map"].values():
        ranges[:] = [[bound - (bound > lost) for bound in pair] for pair in ranges]
    target.config["num_edges"] -= 1
    target.save_config()
    return f"edge {lost} of {name} removed and later edges renumbered"


@kind()
def duplicate_edge(target: Target) -> str:
    """One owned edge appears twice in the graph file."""
    graph = target.structure()
    edge = target.pick(graph.inner_edges, "owned edge")
    graph.keep_edges(np.insert(np.arange(len(graph.src)), edge, edge))
    graph.save()
    return f"edge {graph.edata[ID][edge]} repeated"


@kind()
def edge_replaces_another(target: Target) -> str:
    """One edge's endpoints, features and original id overwrite another's; counts are kept."""
    graph = target.structure()
    name, start, end = target.pick_range("edge_map")
    kept, lost = (int(i) for i in target.rng.choice(end - start, 2, replace=False))
    files = {file: target.read(file) for file in (EDGE_FEAT, ORIG_EIDS)}
    for file, arrays in files.items():
        for key in rows_of(arrays, name):
            arrays[key][lost] = arrays[key][kept]
        target.write(file, arrays)
    for ends in (graph.src, graph.dst):
        ends[graph.edge_with_id(start + lost)] = ends[graph.edge_with_id(start + kept)]
    graph.save()
    return f"edge {start + lost} is now a copy of edge {start + kept}"


@kind()
def wrong_edge_type(target: Target) -> str:
    """One owned edge carries another type id."""
    graph, count = target.structure(), len(target.config["etypes"])
    edge = target.pick(graph.inner_edges & (count > 1), "second edge type")
    graph.edata[TYPE][edge] = (graph.edata[TYPE][edge] + 1) % count
    graph.save()
    return f"edge {graph.edata[ID][edge]} retyped"


# Nodes


@kind()
def node_owned_twice(target: Target) -> str:
    """One halo node is marked as owned."""
    graph = target.structure()
    node = target.pick(~graph.inner_nodes, "halo node")
    graph.ndata["inner_node"][node] = 1
    graph.save()
    return f"node {graph.ndata[ID][node]} claimed"


@kind()
def node_owned_by_nobody(target: Target) -> str:
    """One owned node is marked as halo."""
    graph = target.structure()
    node = target.pick(graph.inner_nodes, "owned node")
    graph.ndata["inner_node"][node] = 0
    graph.save()
    return f"node {graph.ndata[ID][node]} disowned"


@kind()
def node_replaces_another(target: Target) -> str:
    """One node's features and original id overwrite another's; counts are kept."""
    name, start, end = target.pick_range("node_map")
    kept, lost = (int(i) for i in target.rng.choice(end - start, 2, replace=False))
    files = {file: target.read(file) for file in (NODE_FEAT, ORIG_NIDS)}
    for file, arrays in files.items():
        for key in rows_of(arrays, name):
            arrays[key][lost] = arrays[key][kept]
        target.write(file, arrays)
    return f"node {start + lost} is now a copy of node {start + kept}"


@kind()
def wrong_halo_id(target: Target) -> str:
    """Two halo nodes of one type exchange their global ids."""
    graph = target.structure()
    first = target.pick(~graph.inner_nodes, "halo node")
    second = target.pick(~graph.inner_nodes & graph.nodes_like(first), "second halo node")
    for array in graph.ndata.values():
        array[[first, second]] = array[[second, first]]
    graph.save()
    return f"halo nodes {graph.ndata[ID][first]} and {graph.ndata[ID][second]} exchanged"


@kind()
def wrong_halo_type(target: Target) -> str:
    """One halo node carries another type id."""
    graph, count = target.structure(), len(target.config["ntypes"])
    node = target.pick(~graph.inner_nodes & (count > 1), "halo node and second node type")
    graph.ndata[TYPE][node] = (graph.ndata[TYPE][node] + 1) % count
    graph.save()
    return f"halo node {graph.ndata[ID][node]} retyped"


@kind()
def wrong_halo_part_id(target: Target) -> str:
    """One halo node names the wrong owner (partition_graph output only)."""
    graph = target.structure()
    node = target.pick(~graph.inner_nodes & ("part_id" in graph.ndata), "halo node with part_id")
    graph.ndata["part_id"][node] = (graph.ndata["part_id"][node] + 1) % target.parts
    graph.save()
    return f"halo node {graph.ndata[ID][node]} has another part_id"


@kind()
def wrong_reserved_dtype(target: Target) -> str:
    """inner_node is stored as int64."""
    graph = target.structure()
    graph.ndata["inner_node"] = graph.ndata["inner_node"].astype(np.int64)
    graph.save()
    return "inner_node widened"


@kind()
def wrong_assignment(target: Target) -> str:
    """The assignment gives one owned node to another partition."""
    name, _, _ = target.pick_range("node_map")
    path = target.inside(f"assignment/{name}.txt")
    owners = np.loadtxt(path, dtype=np.int64, ndmin=1)
    node = target.pick(owners == target.part, "assigned node")
    owners[node] = target.other_part()
    np.savetxt(path, owners, fmt="%d")
    return f"{name} {node} assigned to partition {owners[node]}"


# Features


def swap_rows(target: Target, file: str) -> str:
    arrays = target.read(file)
    key = target.pick_feature(arrays, lambda a: bool(differs(a, a[0]).any()))
    array = arrays[key]
    first = int(target.rng.integers(len(array)))
    second = target.pick(differs(array, array[first]), "two distinct rows")
    array[[first, second]] = array[[second, first]]
    target.write(file, arrays)
    return f"{key}: rows {first} and {second} exchanged"


def flip_bit(target: Target, file: str) -> str:
    arrays = target.read(file)
    key = target.pick_feature(arrays, is_float)
    values = arrays[key].reshape(-1)
    position = target.pick(np.isfinite(values), "finite value")
    values.view(f"u{values.itemsize}")[position] ^= 1
    target.write(file, arrays)
    return f"{key}: lowest bit of flat position {position} flipped"


@kind()
def swap_node_feature_rows(target: Target) -> str:
    """Two rows of one node feature are exchanged."""
    return swap_rows(target, NODE_FEAT)


@kind()
def swap_edge_feature_rows(target: Target) -> str:
    """Two rows of one edge feature are exchanged."""
    return swap_rows(target, EDGE_FEAT)


@kind()
def flip_node_feature_bit(target: Target) -> str:
    """One node feature value is off by its lowest bit."""
    return flip_bit(target, NODE_FEAT)


@kind()
def flip_edge_feature_bit(target: Target) -> str:
    """One edge feature value is off by its lowest bit."""
    return flip_bit(target, EDGE_FEAT)


@kind()
def wrong_feature_dtype(target: Target) -> str:
    """A float32 node feature is stored as float64; the values are equal."""
    arrays = target.read(NODE_FEAT)
    key = target.pick_feature(arrays, lambda a: a.dtype == np.float32)
    arrays[key] = arrays[key].astype(np.float64)
    target.write(NODE_FEAT, arrays)
    return f"{key} widened"


@kind()
def missing_feature(target: Target) -> str:
    """One node feature is absent from one partition."""
    arrays = target.read(NODE_FEAT)
    key = target.pick_feature(arrays)
    del arrays[key]
    target.write(NODE_FEAT, arrays)
    return f"{key} removed"


@kind()
def extra_feature(target: Target) -> str:
    """One partition has a node feature that the dataset lacks."""
    arrays = target.read(NODE_FEAT)
    key = target.pick_feature(arrays)
    arrays[f"{key}_stale"] = arrays[key]
    target.write(NODE_FEAT, arrays)
    return f"{key}_stale added"


@kind()
def extra_feature_row(target: Target) -> str:
    """One node feature has more rows than the partition owns nodes."""
    arrays = target.read(NODE_FEAT)
    key = target.pick_feature(arrays)
    arrays[key] = np.concatenate([arrays[key], arrays[key][-1:]])
    target.write(NODE_FEAT, arrays)
    return f"{key}: last row repeated"


@kind()
def nan_in_partition(target: Target) -> str:
    """One node feature value became NaN in the partition only."""
    arrays = target.read(NODE_FEAT)
    key = target.pick_feature(arrays, is_float)
    values = arrays[key].reshape(-1)
    position = target.pick(np.isfinite(values), "finite value")
    values[position] = np.nan
    target.write(NODE_FEAT, arrays)
    return f"{key}: flat position {position} is NaN"


@kind("pass")
def nan_on_both_sides(target: Target) -> str:
    """One node's feature row is NaN in the dataset and in the partition."""
    arrays, originals = target.read(NODE_FEAT), target.read(ORIG_NIDS)
    metadata = json.loads(target.inside("dataset/metadata.json").read_text(encoding="utf-8"))
    sources = {
        f"{type_name}/{name}": spec["data"]
        for type_name, features in metadata["node_data"].items()
        for name, spec in features.items()
        if spec["format"]["name"] == "numpy"
    }
    key = target.pick_feature({k: a for k, a in arrays.items() if k in sources}, is_float)
    paths = [target.inside(os.path.join("dataset", path)) for path in sources[key]]
    row = int(target.rng.integers(len(arrays[key])))
    offset = original = int(originals[key.partition("/")[0]][row])
    for path in paths:
        chunk = np.lib.format.open_memmap(path, mode="r+")
        if offset < len(chunk):
            chunk[offset] = np.nan
            chunk.flush()
            break
        offset -= len(chunk)
    arrays[key][row] = np.nan
    target.write(NODE_FEAT, arrays)
    return f"{key}: original row {original} is NaN"


# Config and files


def shift_boundary(target: Target, map_name: str) -> str:
    name, _, end = target.pick_range(map_name)
    for ranges in target.config[map_name].values():
        ranges[:] = [[bound - (bound == end) for bound in pair] for pair in ranges]
    target.save_config()
    return f"{map_name}: the range of {name} ends at {end - 1}, not {end}"


@kind()
def wrong_node_map(target: Target) -> str:
    """One boundary in node_map is off by one."""
    return shift_boundary(target, "node_map")


@kind()
def wrong_edge_map(target: Target) -> str:
    """One boundary in edge_map is off by one."""
    return shift_boundary(target, "edge_map")


@kind()
def wrong_total(target: Target) -> str:
    """num_nodes in the config is off by one."""
    target.config["num_nodes"] += 1
    target.save_config()
    return "num_nodes raised by one"


@kind("pass")
def reorder_config_keys(target: Target) -> str:
    """The config's top-level keys are in reverse order."""
    target.config = dict(reversed(target.config.items()))
    target.save_config()
    return "top-level keys reversed"


@kind()
def swap_graph_files(target: Target) -> str:
    """Two partitions hold each other's graph file."""
    other = target.other_part()
    first, second = target.file(GRAPH), target.file(GRAPH, other)
    spare = first.rename(first.with_suffix(".swap"))
    second.rename(first)
    spare.rename(second)
    return f"graph file exchanged with partition {other}"


def truncate(target: Target, file: str, keep: Callable[[int], int]) -> str:
    path = target.file(file)
    size = path.stat().st_size
    os.truncate(path, keep(size))
    return f"{file} cut from {size} to {keep(size)} bytes"


@kind()
def truncate_graph_file(target: Target) -> str:
    """graph.dgl is cut in half."""
    return truncate(target, GRAPH, lambda size: size // 2)


@kind()
def truncate_feature_file(target: Target) -> str:
    """node_feat.dgl lacks its last byte."""
    return truncate(target, NODE_FEAT, lambda size: size - 1)


@kind()
def missing_file(target: Target) -> str:
    """edge_feat.dgl is absent."""
    target.file(EDGE_FEAT).unlink()
    return f"{EDGE_FEAT} deleted"


def corrupt(root: Path, name: str, seed: int = 0) -> dict[str, Any]:
    """Apply one kind to the set at `root` and describe the result."""
    target = Target(root, seed)
    change = KINDS[name].apply(target)
    return {"kind": name, "expect": KINDS[name].expect, "partition": target.part, "change": change}

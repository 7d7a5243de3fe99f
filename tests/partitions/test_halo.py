"""Partitions that dgl.distributed.partition_graph writes here and now."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.make_partitions import random_graph, write_dataset
from tests.partitions.running import blamed, errors, unmade, verify


def partition(dgl, root, part_count, hops, formats=None, type_count=2, **options):
    import torch

    made = random_graph(120, 450, part_count, columns=3, type_count=type_count)
    graph = dgl.heterograph(
        {tuple(name.split(":")): tuple(edges.T.copy()) for name, edges in made.edges.items()},
        {name: len(owners) for name, owners in made.owners.items()},
    )
    for key, array in made.node_features.items():
        graph.nodes[key.split("/")[0]].data[key.split("/")[1]] = torch.from_numpy(array)
    for key, array in made.edge_features.items():
        graph.edges[tuple(key.split("/")[0].split(":"))].data["weight"] = torch.from_numpy(array)
    write_dataset(root / "dataset", made, chunk_count=1)
    dgl.seed(0)
    options = {"part_method": "random", "graph_formats": formats, **options}
    dgl.distributed.partition_graph(graph, "g", part_count, root / "partitions", hops, **options)


@settings(max_examples=12)
@given(
    part_count=st.integers(1, 4),
    hops=st.integers(1, 3),
    formats=st.lists(st.sampled_from(["coo", "csr", "csc"]), min_size=1, unique=True),
    type_count=st.integers(1, 3),
)
def test_whatever_partition_graph_writes_is_sound(dgl, part_count, hops, formats, type_count):
    with tempfile.TemporaryDirectory() as folder:
        partition(dgl, Path(folder), part_count, hops, formats, type_count)
        result = verify(Path(folder))
    assert errors(result) == []
    assert unmade(result) == {"coverage", "feature values", "edge ends", "assignment"}


def test_trainer_ids_are_no_extra_feature(dgl, tmp_path):
    partition(dgl, tmp_path, 2, 1, part_method="metis", num_trainers_per_machine=2)
    assert b"trainer_id" in (tmp_path / "partitions/part0/node_feat.dgl").read_bytes()
    assert errors(verify(tmp_path)) == []


@pytest.mark.parametrize(("hops", "missing"), [(1, "outgoing"), (2, "incoming")])
@pytest.mark.parametrize("has_dataset", [True, False])
def test_a_missing_halo_edge_is_found(dgl, damage, tmp_path, hops, missing, has_dataset):
    partition(dgl, tmp_path, 3, hops)
    if not has_dataset:
        shutil.rmtree(tmp_path / "dataset")
    graph = damage.Target(tmp_path, seed=0).structure(1)
    is_candidate = ~graph.inner_edges & (graph.inner_nodes[graph.src] == (hops == 1))
    graph.keep_edges(np.delete(np.arange(len(graph.src)), np.argmax(is_candidate)))
    graph.save()
    result = verify(tmp_path)
    (found,) = [f for f in errors(result) if f.code == "incomplete-halo"]
    assert found.message.startswith("Partition 1: 1 node")
    assert missing in found.message
    assert blamed(result) == ({1} if has_dataset else set())


def test_all_outgoing_edges_lost_in_all_partitions(dgl, damage, tmp_path):
    partition(dgl, tmp_path, 2, 1)
    for part in range(2):
        graph = damage.Target(tmp_path, seed=0).structure(part)
        graph.keep_edges(graph.inner_edges)
        graph.save()
    found = [f for f in verify(tmp_path).findings if f.code == "incomplete-halo"]
    assert {f.subject["partition"] for f in found} == {0, 1}

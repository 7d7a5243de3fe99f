"""Files that are cut or have bytes changed give an error, or else mean what they meant."""

import os
import random

import numpy as np
import pytest

from afterrun.partitions.dgl_files import read_graph, read_tensors
from tests.partitions.running import blamed, copy_of, errors, verify

ROUNDS = int(os.environ.get("AFTERRUN_MUTATIONS", "12"))


def mutated(content, chance):
    if chance.random() < 0.2:
        return content[: chance.randrange(len(content))]
    changed = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 8])):
        # Headers and footers are small, and the most likely to mislead.
        place = chance.choice([0, len(content) - 300, 4096, chance.randrange(len(content))])
        place = (place + chance.randrange(300)) % len(content)
        changed[place] = chance.choice([0, 127, 255, ord("9"), changed[place] ^ 1])
    return bytes(changed)


def meaning(path):
    if path.suffix != ".dgl":
        return None
    if path.name != "graph.dgl":
        return {name: array.tobytes() for name, array in read_tensors(path).items()}
    graph = read_graph(path)
    fields = [graph.fields[noun]["_ID"] for noun in graph.fields]
    return [np.array(array).tobytes() for array in (*graph.matrices[0][1:], *fields)]


def check_mutations(root, pattern):
    path, chance, clean = min(root.glob(pattern)), random.Random(pattern), verify(root)
    content, meant, caught = path.read_bytes(), meaning(path), 0
    assert errors(clean) == []
    for _ in range(ROUNDS):
        path.write_bytes(mutated(content, chance))
        result = verify(root)
        if errors(result):
            caught += 1
            if path.parent.name == "part1":
                assert blamed(result) <= {1}
        else:
            assert meaning(path) == meant
            assert result.rows == clean.rows or result.findings
    assert caught


@pytest.mark.parametrize(
    "pattern",
    [
        "partitions/metadata.json",
        "partitions/part1/graph.dgl",
        "partitions/part1/node_feat.dgl",
        "partitions/part1/edge_feat.dgl",
        "partitions/part1/orig_nids.dgl",
        "partitions/part1/orig_eids.dgl",
        "dataset/metadata.json",
        "dataset/*.csv",
        "dataset/item-*.npy",
        "assignment/user.txt",
        "assignment/partition_meta.json",
    ],
)
def test_mutations(sound, pattern):
    check_mutations(sound, pattern)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("pipeline_graphbolt", "partitions/part1/*.pt"),
        ("pipeline_hetero_csc", "partitions/part1/graph.dgl"),
        ("pipeline_hetero_parquet", "dataset/edges/*.parquet"),
        ("pipeline_hetero_parquet", "dataset/node_data/item-vec*.parquet"),
        ("api_hetero_random_hop2", "partitions/part1/graph.dgl"),
        ("api_hetero_metis_no_mapping", "partitions/*.json"),
        ("api_hetero_metis_no_mapping", "partitions/part1/node_feat.dgl"),
        ("api_hetero_metis_no_mapping", "dataset/metadata.json"),
    ],
)
def test_mutations_of_samples(samples, tmp_path, name, pattern):
    check_mutations(copy_of(samples / "partitions" / name, tmp_path / "set"), pattern)

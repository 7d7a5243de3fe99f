"""Have DGL write the demo's partitioned graph, with one edge that starts at the wrong node.

Run it from the top of a checkout, with the dgl extra: python -m scripts.make_demo_graph
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.make_partitions import Graph, write_assignment, write_dataset, write_partitions

FOLDER = Path(__file__).parents[1] / "src/afterrun/simulate/demo_graph"
USERS, ITEMS, PURCHASES, PARTS = 90, 60, 360, 3
BUYS = "user:buys:item"
WRONG_EDGE = 42


def main() -> None:
    random = np.random.default_rng(0)
    edges = random.integers([USERS, ITEMS], size=(PURCHASES, 2))
    graph = Graph(
        owners={"user": np.arange(USERS) % PARTS, "item": np.arange(ITEMS) % PARTS},
        edges={BUYS: edges},
        node_features={
            "user/train_mask": random.random(USERS) < 0.6,
            "item/feat": random.random((ITEMS, 4), np.float32),
        },
        edge_features={f"{BUYS}/rating": random.integers(1, 6, PURCHASES, np.uint8)},
        part_count=PARTS,
    )
    rewired = edges.copy()
    rewired[WRONG_EDGE, 0] = (edges[WRONG_EDGE, 0] + 1) % USERS

    shutil.rmtree(FOLDER, ignore_errors=True)
    write_dataset(FOLDER / "dataset", graph, chunk_count=1)
    write_assignment(FOLDER / "assignment", graph)
    write_partitions(FOLDER / "partitions", replace(graph, edges={BUYS: rewired}))
    for path in FOLDER.rglob("graph.dgl"):
        # DGL pads the header with whatever was in its memory, which is not for publishing.
        content = path.read_bytes()
        path.write_bytes(content[:32].ljust(4096, b"\0") + content[4096:])


if __name__ == "__main__":
    main()

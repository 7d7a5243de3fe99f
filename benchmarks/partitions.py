"""Verifying partitions, against merely loading them with DGL, and at five times the size."""

import sys
from pathlib import Path

from benchmarks.make_partitions import random_graph, write_set
from benchmarks.measure import AFTERRUN, Cost, Figure, made_once, measure, remover

_PART_COUNT = 8
_GROWTH = 5
_LOAD_WITH_DGL = """
import os, sys
os.environ["DGLBACKEND"] = "pytorch"
import dgl
for part in range(int(sys.argv[2])):
    dgl.distributed.load_partition(sys.argv[1], part)
"""


def figures(work: Path) -> list[Figure]:
    base, large = _graph(work, 1), _graph(work, _GROWTH)
    ours, ours_large = _verify(base, work), _verify(large, work)
    config = base / "partitions/metadata.json"
    loading = measure([sys.executable, "-c", _LOAD_WITH_DGL, config, _PART_COUNT])
    time_share = ours.wall_s / loading.wall_s
    time_growth = ours_large.wall_s / ours.wall_s
    memory_growth = ours_large.worker_private_mb / ours.worker_private_mb
    case = "Verify 1M nodes, 10M edges, 128 float columns, 8 partitions"
    larger = f"Verify {_GROWTH} times that graph in {_GROWTH} times the partitions"
    return [
        Figure(
            case,
            f"{ours.wall_s:.2f} s",
            f"{loading.wall_s:.2f} s to import DGL and load each partition, checking nothing",
            f"{time_share:.2f}x the time",
            "at most 0.85x",
            time_share <= 0.85,
        ),
        Figure(
            f"{case}: largest process",
            f"{ours.process_mb:,.0f} MB",
            f"{loading.process_mb:,.0f} MB for that loading",
            target="under 350 MB",
            is_met=ours.process_mb < 350,
        ),
        Figure(
            larger,
            f"{ours_large.wall_s:.2f} s",
            result=f"{time_growth:.1f}x the time",
            target="at most 6x",
            is_met=time_growth <= 6,
        ),
        Figure(
            f"{larger}: a worker's private memory",
            f"{ours_large.worker_private_mb:,.0f} MB",
            f"{ours.worker_private_mb:,.0f} MB on the smaller graph",
            f"{memory_growth:.2f}x",
            "at most 1.5x",
            memory_growth <= 1.5,
        ),
    ]


def _graph(work: Path, scale: int) -> Path:
    def make(folder: Path) -> None:
        graph = random_graph(1_000_000 * scale, 10_000_000 * scale, _PART_COUNT * scale, 128)
        write_set(folder, graph, chunk_count=graph.part_count)

    return made_once(work / f"graph-{scale}x", make)


def _verify(graph: Path, work: Path) -> Cost:
    """Exit status 0 is required, so a verdict that is quick but wrong gives no figure."""
    store = work / "verify-store"
    command = [AFTERRUN, "verify", "--part-graph-dir", graph / "partitions"]
    command += ["--orig-dataset-dir", graph / "dataset", "--partitions-dir", graph / "assignment"]
    command += ["--store", store / "store.db", "--fail-on", "warning"]
    return measure(command, before=remover(store))

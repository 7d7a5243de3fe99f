"""The trainer's view: loading a partition with DGL itself, in a process that may crash.

Run as a module, this is that process. It prints what DGL's partition book says.
"""

import importlib.util
import json
import os
import signal
import subprocess
import sys
from itertools import pairwise
from typing import Any

from afterrun.core.errors import AfterrunError
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.part import Part

_INSTALL = "Install the dgl extra, which needs Python 3.11. From a checkout: pip install '.[dgl]'"
_TIMEOUT_S = 3600
_NO_DGL_STATUS = 3


def require_dgl() -> None:
    if not all(map(importlib.util.find_spec, ("dgl", "torch"))):
        raise AfterrunError(f"Loading partitions with DGL needs DGL. {_INSTALL}")


def check_with_dgl(part: Part) -> None:
    log = part.log
    if log.has_failed(Invariant.FILES):  # DGL would trust their lengths, and ignore our scope
        log.hindered(Invariant.DGL_LOAD)
        return
    if not part.files.graph:
        reason = "DGL would have to unpickle the GraphBolt graph, which can run code"
        log.skip(reason, Invariant.DGL_LOAD, advice="Leave out --load-with-dgl for this graph.")
        return
    log.made(Invariant.DGL_LOAD)
    # -P: the current folder may be the job's, and nothing may be imported from there.
    command = [sys.executable, "-P", "-m", __name__, str(part.layout.config), str(part.index)]
    environment = os.environ | {"DGLBACKEND": "pytorch", "OMP_NUM_THREADS": "1"}
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, errors="replace", timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        log.error(Invariant.DGL_LOAD, f"DGL did not load it within {_TIMEOUT_S} seconds.")
        return
    complaint = done.stderr.strip().rpartition("\n")[2][:300].rstrip(".")
    if done.returncode == _NO_DGL_STATUS:
        reason = f"the worker cannot import DGL ({complaint})"
        log.skip(reason, Invariant.DGL_LOAD, advice=_INSTALL)
    elif done.returncode < 0:
        log.error(Invariant.DGL_LOAD, f"DGL crashed: {signal.strsignal(-done.returncode)}.")
    elif done.returncode:
        log.error(Invariant.DGL_LOAD, f"DGL refused it: {complaint}.")
    else:
        found, expected = json.loads(done.stdout.splitlines()[-1]), _view_of_config(part)
        for what in (what for what in expected if found.get(what) != expected[what]):
            message = f"DGL gives {what} as {found.get(what)}, and the config as {expected[what]}."
            log.error(Invariant.DGL_LOAD, message)


def _view_of_config(part: Part) -> dict[str, Any]:
    view: dict[str, Any] = {"the number of partitions": part.layout.part_count}
    for noun, side in part.layout.sides.items():
        sizes = (end - start for start, end in pairwise(part.starts[noun]))
        view[f"its {noun}s by type"] = dict(zip(side.types, sizes, strict=True))
        view[f"all {noun}s by type"] = dict(zip(side.types, side.counts, strict=True))
        view[f"the owners of its inner {noun}s"] = [part.index] * (len(set(part.span(noun))) - 1)
    return view


def _view_of_dgl(config: str, partition: int) -> dict[str, Any]:
    import dgl
    import torch

    # Newer versions prefer a GraphBolt file where there is one, and would unpickle it.
    vars(torch)["load"] = lambda *_, **__: sys.exit("it would unpickle the GraphBolt graph")
    graph, _, _, book, *_ = dgl.distributed.load_partition(config, partition)
    edge_types = {":".join(name): name for name in book.canonical_etypes}
    nodes, edges = graph.ndata, graph.edata
    return {
        "the number of partitions": book.num_partitions(),
        "its nodes by type": {t: len(book.partid2nids(partition, t)) for t in book.ntypes},
        "its edges by type": {
            n: len(book.partid2eids(partition, t)) for n, t in edge_types.items()
        },
        "all nodes by type": {t: int(book._num_nodes(t)) for t in book.ntypes},
        "all edges by type": {n: int(book._num_edges(t)) for n, t in edge_types.items()},
        "the owners of its inner nodes": _distinct(
            book.nid2partid(nodes[dgl.NID][nodes["inner_node"] != 0])
        ),
        "the owners of its inner edges": _distinct(
            book.eid2partid(edges[dgl.EID][edges["inner_edge"] != 0])
        ),
    }


def _distinct(tensor: Any) -> Any:
    return tensor.unique().tolist()


if __name__ == "__main__":
    try:
        print(json.dumps(_view_of_dgl(sys.argv[1], int(sys.argv[2]))))
    except ImportError as error:
        print(error, file=sys.stderr)
        sys.exit(_NO_DGL_STATUS)

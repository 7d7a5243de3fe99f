"""Making small torch.profiler traces, and loading a folder of them."""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from afterrun.core.tree import scan
from afterrun.profiles import stage
from afterrun.profiles.batch import read_batch
from afterrun.profiles.formats import find_sources
from afterrun.profiles.inputs import ProfileInputs, Selection, take_roster

PID = 4100
EPOCH_S = 1_750_000_000
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)"
SEND_RECV = "ncclDevKernel_SendRecv(ncclDevComm*)"

_OPS = "SELECT * FROM op_series JOIN op USING (rank, series) ORDER BY rank, op_index"


def span(cat, name, ts, dur, tid=PID, args=None, pid=PID):
    keys = {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid}
    return {**keys, "ts": ts, "dur": dur, "args": args or {}}


def note(name, ts, dur, tid=PID, args=None):
    return span("user_annotation", name, ts, dur, tid, args)


def step(number, ts, dur):
    return note(f"ProfilerStep#{number}", ts, dur)


def kernel(name, correlation, launched, ts, dur, args=None):
    """A kernel, and its launch unless `launched` is None."""
    ids = {"correlation": correlation}
    launch = span("cuda_runtime", "cudaLaunchKernel", launched, 1, args=ids)
    ran = span("kernel", name, ts, dur, 84, ids | (args or {}), pid=3)
    return [ran] if launched is None else [launch, ran]


def group(name, ranks, role="undefined", backends="cpu:gloo,cuda:nccl"):
    keys = {"pg_name": name, "pg_desc": role, "backend_config": backends}
    return {**keys, "pg_size": len(ranks), "ranks": ranks}


def trace(events, rank=0, size=1, groups=(), **header):
    about = {"rank": rank, "world_size": size, "pg_config": list(groups)}
    keys = {"schemaVersion": 1, "distributedInfo": about, "baseTimeNanoseconds": EPOCH_S * 10**9}
    return {**keys, **header, "traceEvents": events}


def write(path, content):
    data = content if isinstance(content, bytes) else json.dumps(content, indent=1).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def load(folder, **selection):
    """The profile stage's rows and findings. `ops` and `steps` are lists of dicts."""
    tree = scan(folder)
    inputs = ProfileInputs(tree.root, tuple(find_sources(tree)), None, Selection(**selection))
    ops, steps = [], []
    with tempfile.TemporaryDirectory() as scratch:
        plan = stage.plan(inputs, take_roster(inputs), Path(scratch), 1)
        result = stage.combine(plan, [[read_batch(unit)] for unit in plan.units])
        for unit in plan.units:
            with closing(sqlite3.connect(unit.shard)) as shard:
                for rows, query in ((ops, _OPS), (steps, "SELECT * FROM step_time")):
                    cursor = shard.execute(query)
                    names = [column[0] for column in cursor.description]
                    rows += [dict(zip(names, row, strict=True)) for row in cursor]
    found = {finding.code: finding for finding in result.findings}
    return SimpleNamespace(ops=ops, steps=steps, found=found, **result.rows)


def load_one(folder, events, **about):
    write(folder / "trace.json", trace(events, **about))
    return load(folder)


def pick(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]

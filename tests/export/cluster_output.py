"""Reading `cluster_analysis_output/` into flat maps, so that two can be compared in any order."""

import csv
import json
import math
import re
import sqlite3
from contextlib import closing

DB_KEYS = {
    "CommunicationGroupMapping": ("type", "group_name"),
    "ClusterCommunicationTime": ("step", "rank_id", "hccl_op_name", "group_name"),
    "ClusterCommunicationBandwidth": (
        "step", "rank_id", "hccl_op_name", "group_name", "band_type", "package_size",
    ),
    "ClusterCommunicationMatrix": ("step", "hccl_op_name", "group_name", "src_rank", "dst_rank"),
    "ClusterStepTraceTime": ("step", "type", "index"),
    "HostInfo": ("hostUid",),
    "RankDeviceMap": ("rankId",),
    "ClusterBaseInfo": ("key",),
}  # fmt: skip


def read_output(parent):
    """Every value under a key such as (file, members, step, operator, rank, section, field)."""
    values = {}
    for path in (parent / "cluster_analysis_output").iterdir():
        if path.name == "communication_group.json":
            content = json.loads(path.read_text())
            for row in content.pop("comm_group_parallel_info"):
                values |= {
                    (path.name, row["type"], row["group_name"], k): v for k, v in row.items()
                }
            values |= {(path.name, k): sorted(map(sorted, v)) for k, v in content.items()}
        elif path.suffix == ".json":
            for members, steps in json.loads(path.read_text()).items():
                values |= _flat((path.name, _members(members)), steps)
        elif path.suffix == ".csv":
            for row in csv.DictReader(path.read_text().splitlines()):
                key = (path.name, row.pop("Step"), row.pop("Type"), _members(row.pop("Index")))
                values |= {(*key, k): v if v in ("NA", "") else float(v) for k, v in row.items()}
        elif path.name == "cluster_analysis.db":
            values |= _tables(path)
    return values


def differences(ours, theirs):
    """Key -> (ours, theirs), where they differ by more than 1e-6 relative."""

    def is_same(a, b):
        numeric = isinstance(a, int | float) and isinstance(b, int | float)
        return math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-12) if numeric else a == b

    pairs = {key: (ours.get(key, "absent"), theirs.get(key, "absent")) for key in ours | theirs}
    return {key: pair for key, pair in pairs.items() if not is_same(*pair)}


def _members(text):
    return tuple(sorted(map(int, re.findall(r"\d+", text))))


def _flat(key, value):
    if not isinstance(value, dict | list) or not value:
        return {key: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, inner in items for k, v in _flat((*key, name), inner).items()}


def _tables(path):
    values = {}
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        database.row_factory = sqlite3.Row
        for (table,) in database.execute("SELECT name FROM sqlite_master").fetchall():
            for row in map(dict, database.execute(f"SELECT * FROM {table}")):
                if table == "RankDeviceMap":
                    row["profilePath"] = row["profilePath"].rpartition("/")[2]
                if table == "ClusterBaseInfo":
                    row["value"] = json.loads(row["value"])
                if table == "ClusterStepTraceTime":
                    row["index"] = _members(row["index"])
                key = (table, *(row.pop(name) for name in DB_KEYS[table]))
                assert (*key, next(iter(row))) not in values, f"{key} is there twice"
                values |= {(*key, name): value for name, value in row.items()}
    return values

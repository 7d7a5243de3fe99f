import importlib.util
import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from afterrun.core.errors import AfterrunError
from afterrun.core.pool import Lost
from afterrun.core.tree import scan
from afterrun.partitions import stage
from afterrun.partitions.inputs import find_graph
from afterrun.partitions.invariants import Invariant
from afterrun.store.tables import partitions as tables
from benchmarks.make_partitions import random_graph, write_set
from tests.partitions.running import blamed, codes, edited, errors, pool_here, unmade, verify

FROM_DATASET = {"dataset counts", "feature schema", "feature values", "edge ends"}


def planned(root, tmp_path, **options):
    (tmp_path / "scratch").mkdir()
    return stage.plan(find_graph(scan(root), **options), tmp_path / "scratch", pool_here())


def test_the_planted_fault_is_found_on_real_workers(demo, pool):
    result = verify(demo, pool)
    (finding,) = result.findings
    assert finding.message == (
        "Partition 2: 1 edge of type user:buys:item (original id 42):"
        " the source differs from the dataset's."
    )
    subject = {"partition": 2, "type": "user:buys:item", "count": 1, "original_ids": [42]}
    assert json.loads(json.dumps(finding.subject)) == subject
    unpassed = [row for row in result.rows["partition_check"] if row.outcome != "passed"]
    assert unpassed == [(2, "edge ends", "failed", "")]
    assert result == verify(demo)
    for table in (tables.partition, tables.partition_check):
        assert result.rows[table.name][0]._fields == tuple(table.c.keys())[1:]


def test_statistics_are_those_of_the_dataset(sound):
    sources, destinations = np.loadtxt(sound / "dataset/user-buys-item-0.csv", int).T
    masks = np.load(sound / "dataset/user-train_mask-0.npy")
    for part, row in enumerate(verify(sound).rows["partition"]):
        own = sources[destinations % 3 == part]
        foreign, feature_bytes = own[own % 3 != part], 30 + 20 * 16 + len(own)
        sizes = (50, len(set(foreign)), len(own), 0, len(foreign), feature_bytes)
        assert row == (part, "passed", *sizes, masks[part::3].sum())


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("dataset/metadata.json", FROM_DATASET),
        ("assignment", {"assignment"}),
        ("partitions/*/orig_eids.dgl", {"coverage"}),
        ("partitions/*/orig_nids.dgl", {"coverage", "feature values", "edge ends", "assignment"}),
        ("partitions/part1/orig_eids.dgl", {"coverage", "feature values", "edge ends"}),
    ],
)
def test_a_partial_check_never_reads_as_a_pass(sound, pattern, expected):
    for path in sound.glob(pattern):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    result = verify(sound)
    assert (codes(result), unmade(result)) == ({"not-checked"}, expected)
    assert {row.verdict for row in result.rows["partition"]} == {"partial"}
    assert all(check.note for check in result.checks if not check.is_made)


def test_the_assignment_is_counted_without_dataset_or_ids(sound):
    shutil.rmtree(sound / "dataset")
    for path in sound.rglob("orig_?ids.dgl"):
        path.unlink()
    assert errors(verify(sound)) == []
    (sound / "assignment/user.txt").write_text("1\n1\n2\n" + "0\n1\n2\n" * 29)
    assert [(f.code, f.subject["partition"]) for f in errors(verify(sound))] == [
        ("wrong-assignment", 0)
    ]


@pytest.mark.parametrize(
    ("change", "code", "cause"),
    [
        ({"num_parts": 10**9}, "invalid-partition-config", "<= 65536"),
        ({"num_parts": 4}, "invalid-partition-config", "3 ranges for 4 partitions"),
        ({"ntypes": {"user": 0, "item": 2}}, "invalid-partition-config", "not 0, 1, 2"),
        ({"part-1": {"node_feats": "a"}}, "invalid-partition-config", "edge_feats` in part-1"),
        ({"edge_map": [1, 2, -3]}, "invalid-partition-config", "below 0"),
        ({"ntypes": {"user": 1, "item": 0}}, "wrong-id-ranges", "should start at 0"),
        ({"edge_map": [1, 2, 10**12], "num_edges": 10**12}, "wrong-id-ranges", "claims 1,000,"),
    ],
)
def test_an_unusable_config_is_refused_at_once(demo, tmp_path, change, code, cause):
    with edited(demo / "partitions/metadata.json") as config:
        config.update(change)
    plan = planned(demo, tmp_path)
    (error,) = errors(stage.combine(plan, []))
    assert (plan.units, error.code) == ((), code)
    assert cause in error.message
    assert not any((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_dataset_that_claims_trillions_allocates_nothing(sound, has_ids):
    for path in () if has_ids else sound.rglob("orig_?ids.dgl"):
        path.unlink()
    with edited(sound / "dataset/metadata.json") as meta:
        meta |= {"num_nodes_per_type": [10**13] * 2, "num_edges_per_type": [10**13]}
    assert "dataset-mismatch" in codes(verify(sound))


def test_a_lost_partition_leaves_the_others_their_verdicts(demo, tmp_path):
    plan = planned(demo, tmp_path)
    verdicts = [Lost("it died"), *map(stage.verify_partition, plan.units[1:])]
    result = stage.combine(plan, verdicts)
    assert [row.verdict for row in result.rows["partition"]] == ["partial", "passed", "failed"]
    assert not result.is_reusable
    assert stage.combine(plan, verdicts) == result


def test_each_lost_step_of_the_plan_is_told_and_blames_nobody(sound):
    for doomed in range(11):
        pool, numbers = pool_here(), iter(range(100))

        def collect(future, function, unit, doomed=doomed, numbers=numbers):
            return Lost("it died") if next(numbers) == doomed else future.result()

        pool._collect = collect
        result = verify(sound, pool)
        assert codes(result) == {"worker-lost", "not-checked"}


def test_imbalance(dgl, tmp_path):
    graph = random_graph(2000, 3000, 4, columns=1)
    for name, owners in graph.owners.items():
        graph.node_features[f"{name}/train_mask"] &= (owners == 3) | (np.arange(1000) % 2 == 0)
    write_set(tmp_path, graph, chunk_count=1)
    (finding,) = verify(tmp_path).findings
    assert (finding.code, finding.subject) == ("partition-imbalance", {"partition": 3})
    assert "307 training nodes, 1.58 times the mean" in finding.message
    assert verify(tmp_path, max_imbalance=2).findings == []


def test_loading_with_dgl(dgl, sound, tmp_path):
    plan = planned(sound, tmp_path, load_with_dgl=True)
    first, *others = (replace(unit, load_with_dgl=unit.partition == 0) for unit in plan.units)
    result = stage.combine(plan, [stage.verify_partition(unit) for unit in (first, *others)])
    assert errors(result) == []
    assert (0, "loading with DGL", "passed", "") in result.rows["partition_check"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("kill -SEGV $$", "DGL crashed: Segmentation fault"),
        ("echo 'DGLError: no' >&2; exit 1", "DGL refused it: DGLError: no"),
        ("""echo '{"the number of partitions": 2}'""", "partitions as 2, and the config as 3"),
    ],
)
def test_what_becomes_of_the_loading_process(sound, tmp_path, monkeypatch, script, cause):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\nulimit -c 0\n{script}\n")
    python.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: True)
    result = verify(sound, load_with_dgl=True)
    assert cause in errors(result)[0].message
    assert blamed(result) == {0, 1, 2}


def test_the_manual_lists_each_invariant_with_its_code():
    manual = (Path(__file__).parents[2] / "docs/partitions.md").read_text()
    rows = re.findall(r"^\| ([\w ]+) \|.*\|.*\| `([a-z-]+)` \|$", manual, re.M)
    assert rows == [(invariant.label, invariant.code.name) for invariant in Invariant]


def test_without_dgl_it_says_how_to_install_it(demo, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(AfterrunError, match=r"pip install '\.\[dgl\]'"):
        verify(demo, load_with_dgl=True)

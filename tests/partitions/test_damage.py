"""Every kind of damage, on the output of each of DGL's writers."""

import shutil

import numpy as np
import pytest

from benchmarks.make_partitions import random_graph, write_set
from tests.partitions.running import blamed, codes, copy_of, errors, verify

WITHOUT_IDS = ["api_hetero_metis_no_mapping", "pipeline_no_orig_ids"]
SETS = [
    "api_empty_ranges",
    "api_graphbolt_hetero",
    "api_hetero_random_hop2",
    "api_homo_metis_hop1_v1",
    "api_single_part",
    "pipeline_graphbolt",
    "pipeline_hetero_csc",
    "pipeline_hetero_csv",
    "pipeline_hetero_parquet",
    "pipeline_hetero_v1",
    "pipeline_homo_nan_v1",
    *WITHOUT_IDS,
]


def check_all_kinds(damage, source, folder, seed):
    applied = 0
    for kind in damage.KINDS:
        try:
            done = damage.corrupt(copy_of(source, folder), kind, seed)
        except damage.NotApplicableError:
            continue
        applied += 1
        result, at_fault = verify(folder), {done["partition"]}
        assert bool(errors(result)) == (done["expect"] == "fail"), done
        if done["expect"] == "pass" or kind == "wrong-total":
            at_fault = set()
        elif kind == "swap-graph-files":
            at_fault.add(int(done["change"].split()[-1]))
        also = set()
        if kind in ("wrong-node-map", "wrong-edge-map"):
            also = {done["partition"] + 1}  # its range starts at the moved boundary
        elif kind == "drop-edge-everywhere" and any(folder.rglob("*.pt")):
            also = {0, 1}  # each graph.dgl is renumbered, and no GraphBolt graph beside it
        assert at_fault <= blamed(result) <= at_fault | also, done
        failed = {row.partition for row in result.rows["partition"] if row.verdict == "failed"}
        assert failed == blamed(result)
    return applied


@pytest.mark.parametrize("name", SETS)
def test_a_correct_set_passes(samples, name):
    result = verify(samples / "partitions" / name)
    is_partial = name in WITHOUT_IDS
    assert codes(result) == ({"not-checked"} if is_partial else set())
    assert {row.verdict for row in result.rows["partition"]} == {
        "partial" if is_partial else "passed"
    }


@pytest.mark.parametrize("name", SETS)
def test_each_kind_is_blamed_on_the_right_partition(samples, damage, tmp_path, name):
    assert check_all_kinds(damage, samples / "partitions" / name, tmp_path / "set", seed=0) >= 18


@pytest.mark.parametrize("dropped", ["none", "orig_eids.dgl", "orig_?ids.dgl"])
def test_each_kind_on_a_made_graph(damage, tmp_path, dropped):
    write_set(tmp_path / "made", random_graph(200, 900, 3, columns=20), chunk_count=2)
    for path in (tmp_path / "made").rglob(dropped):
        path.unlink()
    assert check_all_kinds(damage, tmp_path / "made", tmp_path / "set", seed=1) >= 30


def test_the_sources_that_the_pipeline_scrambled_are_all_found(samples):
    result = verify(samples / "partitions/known_bad/pipeline_v1_scrambled_sources")
    wrong = [f.subject["count"] for f in result.findings if f.code == "wrong-edge-ends"]
    assert 2000 < sum(wrong) <= 2605  # the rest have the right number, in the wrong type
    assert blamed(result) == {0, 1}


def test_several_faults_are_all_reported(sound, damage):
    kinds = {"flip-node-feature-bit": 0, "rewire-src": 1, "missing-file": 11}
    parts = {damage.corrupt(sound, kind, seed)["partition"] for kind, seed in kinds.items()}
    result = verify(sound)
    assert {"wrong-feature-values", "wrong-edge-ends", "unreadable-file"} <= codes(result)
    assert blamed(result) == parts


def test_exchanged_original_ids_are_not_blamed_on_the_neighbours(sound, damage):
    target = damage.Target(sound, seed=0)
    ids, masks = target.read("orig_nids.dgl"), target.read("node_feat.dgl")["user/train_mask"]
    pair = [np.argmin(masks), np.argmax(masks)]
    ids["user"][pair] = ids["user"][pair[::-1]]
    target.write("orig_nids.dgl", ids)
    result = verify(sound)
    assert blamed(result) == {target.part}
    assert sorted(errors(result)[0].subject["original_ids"]) == sorted(ids["user"][pair])


def test_a_node_in_two_partitions_makes_both_suspects(sound, damage):
    shutil.rmtree(sound / "dataset")
    shutil.rmtree(sound / "assignment")
    target = damage.Target(sound, seed=0)
    ids = target.read("orig_nids.dgl")
    ids["user"][0] = other = (target.part + 1) % 3  # the demo deals out its nodes in turn
    target.write("orig_nids.dgl", ids)
    result = verify(sound)
    assert [f.subject["partitions"] for f in errors(result)] == [sorted([other, target.part])] * 2
    assert f"(original id {other})" in errors(result)[0].message


@pytest.mark.parametrize("change", ["reversed", "negative end"])
def test_edges_that_distdgl_would_misread(sound, damage, change):
    graph = damage.Target(sound, seed=0).structure(1)
    if change == "reversed":
        graph.keep_edges(np.arange(len(graph.src))[::-1].copy())
        graph.save()
    else:
        content = graph.path.read_bytes()
        start = content.index(graph.src.tobytes())
        graph.path.write_bytes(content[:start] + b"\xff" * 8 + content[start + 8 :])
    result = verify(sound)
    expected = "wrong-ownership" if change == "reversed" else "malformed-graph"
    assert ({f.code for f in errors(result)}, blamed(result)) == ({expected}, {1})


def test_a_change_that_no_one_partition_shows_is_found_in_the_sums(sound, damage):
    for path in sound.rglob("orig_?ids.dgl"):
        path.unlink()
    shutil.rmtree(sound / "assignment")
    path = sound / "dataset/user-train_mask-0.npy"
    masks = np.load(path)
    buyers = np.loadtxt(sound / "dataset/user-buys-item-0.csv", int)[:, 0]
    masks[np.setdiff1d(np.arange(len(masks)), buyers)[0]] ^= True
    np.save(path, masks)
    result = verify(sound)
    (error,) = errors(result)
    assert error.subject == {"type": "user", "feature": "train_mask"}

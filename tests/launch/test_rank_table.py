import json
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterrun.core.errors import UnreadableFileError
from afterrun.core.tree import scan
from afterrun.launch.rank_table import (
    Placement,
    compare_with_profiled,
    find_rank_tables,
    read_rank_table,
)
from afterrun.launch.stage import check_launch, named_launch
from tests.launch.making import (
    FORMS,
    REC_SDK,
    SECRET,
    TABLE_MODE,
    cloud_table,
    edited,
    lab_table,
    mutated,
    ranks_table,
    servers_table,
    write_env,
    write_table,
)

TWO_BY_TWO = tuple(Placement(rank, f"192.0.2.{rank // 2 + 1}", rank % 2) for rank in range(4))


def read(folder, table):
    return read_rank_table(write_table(folder / "hccl.json", table))


@pytest.mark.parametrize("make", [servers_table, lab_table, cloud_table])
def test_every_form_with_hosts_gives_the_same_placements(tmp_path, make):
    assert read(tmp_path, make()).placements == TWO_BY_TWO


def test_version_2_has_no_hosts(tmp_path):
    assert read(tmp_path, ranks_table()).placements[3] == Placement(3, None, 3)


@given(st.randoms(), st.sampled_from([servers_table, cloud_table]))
def test_the_order_in_the_file_does_not_matter(tmp_path, chance, make):
    table = make()
    servers = table.get("server_list") or table["group_list"][0]["instance_list"]
    for listed in (servers, *(server.get("device") or server["devices"] for server in servers)):
        chance.shuffle(listed)
    assert read(tmp_path, table).placements == TWO_BY_TWO


def test_a_rank_listed_twice_gets_no_host(tmp_path):
    table = read(tmp_path, edited(servers_table(), {"server_list.1.device.0.rank_id": "1"}))
    assert table.placements == (TWO_BY_TWO[0], Placement(1, None, None), TWO_BY_TWO[3])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_resaved_table_is_found_and_read(tmp_path, encoding):
    path = tmp_path / "集群 [1].JSON"
    path.write_text(json.dumps(servers_table(), indent="\t"), encoding, newline="\r\n")
    assert find_rank_tables(scan(tmp_path)) == [path]
    assert read_rank_table(path).placements == TWO_BY_TWO


def test_tables_are_found_by_content_and_copies_count_once(tmp_path):
    tables = [write_table(tmp_path / f"{make.__name__}.json", make()) for make in FORMS]
    (tmp_path / "device0").mkdir()
    (tmp_path / "device0/copy.json").write_text(json.dumps(servers_table()))
    write_table(tmp_path / "account.json", {"cluster": {"192.0.2.1": {"passwd": SECRET}}})
    write_table(tmp_path / "groups.json", {"rank_list": [0, 1], "group_list": ["a"]})
    write_table(tmp_path / "serve.json", {"server_group_list": [servers_table()]})
    assert find_rank_tables(scan(tmp_path)) == sorted(tables)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (json.dumps(servers_table(), indent=1)[:200], "not valid JSON at line 12"),
        ('{"server_count": "1", // one\n"server_list": []}', "without comments"),
        ('{"server_count": "1", "server_list": {}}', r"\$.server_list"),
        ('{"server_count": "1", "server_list": [], "x":' + "[" * 100_000, "nested too deeply"),
    ],
    ids=["empty", "cut", "comment", "shape", "deep"],
)
def test_a_damaged_table_is_found_and_its_cause_named(tmp_path, content, cause):
    (path := tmp_path / "hccl.json").write_text(content)
    assert find_rank_tables(scan(tmp_path)) == [path]
    with pytest.raises(UnreadableFileError, match=cause):
        read_rank_table(path)


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "hccl.json")
    with pytest.raises(UnreadableFileError, match="not a regular file"):
        read_rank_table(tmp_path / "hccl.json")


def test_profiles_are_compared_with_the_table(tmp_path):
    table = read(tmp_path, servers_table())
    assert compare_with_profiled(table, {0: 0, 3: None}) == []
    outside, moved = compare_with_profiled(table, {1: 0, 2: 0, 4: 0, 5: None})
    assert (outside.subject["ranks"], moved.subject["ranks"]) == ([4, 5], [1])
    assert "rank 1 on 0 instead of 1" in moved.message


@pytest.mark.parametrize("make", FORMS)
def test_mutated_tables_end_in_findings(tmp_path, make):
    chance, path = random.Random(5), tmp_path / "hccl.json"
    env_file = write_env(tmp_path / "a.env", REC_SDK | TABLE_MODE | {"OMPI_COMM_WORLD_RANK": "1"})
    codes = set()
    for _ in range(150):
        path.write_bytes(mutated(json.dumps(make()).encode(), chance))
        codes |= {finding.code for finding in check_launch(named_launch(env_file, path)).findings}
    assert {"unreadable-file", "invalid-rank-table"} <= codes


def leaves(node, path=""):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield f"{path}{key}"
        if isinstance(child, dict | list):
            yield from leaves(child, f"{path}{key}.")


@pytest.mark.parametrize("make", FORMS)
def test_no_value_of_a_wrong_type_passes(tmp_path, make):
    unchecked = ("group_name", "pod_name", "deploy_mode", "net_layer")
    env_file = write_env(tmp_path / "a.env", {"RANK_ID": "1", "DEVICE_ID": "1"})
    for path in (path for path in leaves(make()) if not path.endswith(unchecked)):
        for value in (True, -1.5, [[]]):
            table = write_table(tmp_path / "hccl.json", edited(make(), {path: value}))
            findings = check_launch(named_launch(env_file, table)).findings
            assert findings[0].severity == "error", (path, value)


@pytest.mark.parametrize(
    ("name", "rank_count", "faults"),
    [
        ("v1.0-yolov5/hccl_2p.json", 2, []),
        ("v1.0-yolov5/hccl_8p.json", 8, []),
        ("v1.0-mindinsight-2p/hccl.json", 2, []),
        ("v1.0-docs-2p/rank_table_2pcs.json", 2, []),
        ("v1.0-16p-2servers.json", 16, []),
        ("v1.0-4p-named-server.json", 4, []),
        ("group-list-lab-8p/rank_table_8pcs.json", 8, []),
        ("grouplist-16p-rank-per-instance.json", 16, []),
        ("grouplist-64p-pods-no-rank-id.json", 64, []),
        ("v1.0-placeholders-16p/rank_table_16pcs.json", 16, ["server-ids", "addresses"]),
        ("not-json-2p.json", 0, ["unreadable-file"]),
        ("mindie-global-superpod.json", 0, ["unreadable-file"]),
    ],
)
def test_sample_tables(samples, name, rank_count, faults):
    result = check_launch(named_launch(None, samples / "rank-tables" / name))
    assert [finding.subject.get("rule", finding.code) for finding in result.findings] == faults
    assert [row.rank for row in result.rows["rank_placement"]] == list(range(rank_count))

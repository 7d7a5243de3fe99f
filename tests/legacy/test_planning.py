import json
import random
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterrun.core.errors import AfterrunError
from afterrun.core.scope import Scope
from afterrun.core.tree import scan
from afterrun.legacy.stage import find_legacy, plan
from tests.launch.making import (
    SECRET,
    cloud_table,
    edited,
    lab_table,
    mutated,
    ranks_table,
    servers_table,
    write_table,
)
from tests.legacy.making import (
    TRACE,
    codes,
    expected,
    host_folder,
    make_tree,
    named,
    planned,
    snapshot,
)

GPU = (TRACE, "gpu_op_type_info_N.csv")
NEWER = (TRACE, "hccl_raw_N.csv", "ascend_cluster_analyse_pipeline-parallel_2_4_N.csv")
SWAP = {"server_list.0.device.0.rank_id": "1", "server_list.0.device.1.rank_id": "0"}


def outcome(result):
    """What each target would hold."""
    assert len({copy.target for copy in result.copies}) == len(result.copies)
    return {copy.target: Path(copy.source).read_bytes() for copy in result.copies}


def assert_whole(root):
    result = planned(root)
    assert (outcome(result), result.findings) == (expected(range(4)), [])


def test_a_plan_writes_nothing_and_names_host_device_and_rank(root):
    before = snapshot(root.parent)
    source = str(host_folder(root, 1) / "hccl_raw_1.csv")
    assert (source, "hccl_raw_3.csv", "192.0.2.2", 1, 3) in planned(root).copies
    assert snapshot(root.parent) == before


@given(st.lists(st.integers(0, 15), min_size=1, max_size=4, unique=True), st.randoms())
def test_each_file_goes_to_its_rank_under_any_table(tmp_path, devices, chance):
    table = servers_table(hosts=3, devices=devices)
    listed = [device for server in table["server_list"] for device in server["device"]]
    for device, rank in zip(listed, chance.sample(range(len(listed)), len(listed)), strict=True):
        device["rank_id"] = str(rank)
    root = make_tree(Path(tempfile.mkdtemp(dir=tmp_path)), table)
    assert outcome(planned(root)) == expected(range(len(listed)))


@pytest.mark.parametrize("patterns", [GPU, NEWER])
@pytest.mark.parametrize("id_key", ["device_id", "rank_id"])
def test_ids_that_are_ranks_already_are_not_mapped_again(tmp_path, patterns, id_key):
    result = planned(make_tree(tmp_path, patterns=patterns, id_key=id_key))
    assert (outcome(result), result.findings) == (expected(range(4), patterns), [])


def test_gpu_ids_that_could_be_either_are_ranks(tmp_path):
    root = make_tree(tmp_path, edited(servers_table(), SWAP), GPU, "rank_id")
    assert outcome(planned(root)) == expected(range(4), GPU)


def test_newer_ids_that_could_be_either_are_reported(tmp_path):
    root = make_tree(tmp_path, edited(servers_table(), SWAP), NEWER)
    assert codes(planned(root)) == ["ranks-assumed"]


def test_step_points_without_an_id_go_to_each_rank_of_their_host(root):
    for alias in (1, 2):
        (host_folder(root, alias) / "step_trace_point_info.json").write_text(f"host {alias}")
    (host_folder(root, 1) / "step_trace_point_info_1.json").write_text("own")
    files = outcome(planned(root))
    found = [files[f"step_trace_point_info_{rank}.json"] for rank in range(4)]
    assert found == [b"host 2", b"host 2", b"host 1", b"own"]


def test_all_that_has_no_rank_is_reported_and_the_rest_converted(root):
    strays = ["1/profiler/l2_cache_1.csv", "1/profiler/hccl_raw_0.csv.bak", "1/profiler/JOB1/a"]
    strays += ["1/profiler/hccl_raw_5.csv", "1/hccl_raw_0.csv", "9/profiler/hccl_raw_0.csv", "a"]
    for stray in [*strays, "1/profiler/.DS_Store", "1/profiler/._hccl_raw_0.csv"]:
        write_table(root / "cluster_profiler" / stray, {})
    result = planned(root)
    assert (outcome(result), set(codes(result))) == (expected(range(4)), {"not-converted"})
    told = {path for finding in result.findings for path in finding.subject["paths"]}
    shown = (stray.removesuffix("/a").removesuffix("/profiler/hccl_raw_0.csv") for stray in strays)
    assert told == {f"{root}/cluster_profiler/{stray}" for stray in shown}


def test_a_missing_device_gets_nothing(root):
    for path in host_folder(root, 1).glob("*_0[._]*"):
        path.unlink()
    (finding,) = (result := planned(root)).findings
    assert (finding.code, finding.subject) == ("missing-device", {"ranks": [2]})
    assert outcome(result) == expected([0, 1, 3])


def test_a_missing_host_is_a_warning(root):
    shutil.rmtree(root / "cluster_profiler/2")
    (finding,) = (result := planned(root)).findings
    assert (finding.code, finding.subject["ranks"]) == ("missing-host", [0, 1])
    assert outcome(result) == expected([2, 3])


def test_other_json_files_do_not_pass_for_the_table(root):
    write_table(root / "account.json", {"cluster": {"192.0.2.1": {"passwd": SECRET}}})
    write_table(root / "old/hccl.json", servers_table(hosts=1))
    assert_whole(root)


def numbers_table():
    return json.loads(json.dumps(servers_table()), object_hook=with_numbers)


def with_numbers(item):
    return {k: int(v) if k in ("rank_id", "device_id") else v for k, v in item.items()}


@pytest.mark.parametrize("make", [numbers_table, lab_table, cloud_table])
def test_every_table_that_names_hosts_will_do(root, make):
    write_table(root / "hccl.json", make())
    assert_whole(root)


def test_an_assumed_order_of_servers_is_reported(root):
    table = cloud_table()
    table["group_list"][0]["instance_list"].reverse()
    write_table(root / "hccl.json", table)
    assert codes(planned(root)) == ["ranks-assumed"]


@pytest.mark.parametrize(
    "text",
    [
        "192.0.2.1 2\n192.0.2.2 1\n192.0.2.1 2\n192.0.2.2 1\n192.0.2.7 7",
        "\ufeffHosts\r\nserver_id\talias\r\n\r\n192.0.2.1\t2\r\n 192.0.2.2   1 \r\n",
        '"192.0.2.1","2",\r"192.0.2.2","1",\r,,\r',
        "# 192.0.2.1 1\n192.0.2.1;2\n192.0.2.2;1 # spare\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_resaved_mapping_gives_the_same_plan(root, text, encoding):
    (root / "host_ips_mapping.txt").unlink()
    (root / "Host_IPs_Mapping.TXT").write_bytes(text.encode(encoding))
    assert_whole(root)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("host_ips_mapping.txt", None, "no such file"),
        ("host_ips_mapping.txt", "192.0.2.1 2\n", "has no line for 192.0.2.2"),
        ("host_ips_mapping.txt", "192.0.2.1 2\n192.0.2.2 1\n192.0.2.1 3", "Lines 1 and 3 .* two"),
        ("host_ips_mapping.txt", "192.0.2.1 1\n192.0.2.2 1\n", "the folder 1 to two hosts"),
        ("host_ips_mapping.txt", "old 1\n192.0.2.1 2\n192.0.2.2 1\n", "the folder 1 to two hosts"),
        ("host_ips_mapping.txt", "192.0.2.1 a\n192.0.2.2 b\n", "no file to convert"),
        ("hccl.json", None, "none was found"),
        ("hccl.json", json.dumps(servers_table())[:150], "not valid JSON"),
        ("hccl.json", json.dumps(ranks_table()), "names no host"),
        ("hccl.json", json.dumps(servers_table()).replace('"3"', '"2"'), "rank 2 occurs 2 times"),
        ("hccl.json", json.dumps(servers_table(devices=(0, 0))), "device 0 of .* has two ranks"),
        ("other.json", json.dumps(servers_table(hosts=1)), "several were found"),
        ("cluster_profiler/1/profiler/hccl_raw_01.csv", "", "would become hccl_raw_3.csv"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_would_take_a_guess_is_refused(root, name, text, cause):
    (root / name).unlink() if text is None else (root / name).write_text(text)
    with pytest.raises(AfterrunError, match=cause):
        planned(root)


def test_a_named_table_settles_it(root):
    table = write_table(root.parent / "small.json", servers_table(hosts=1))
    assert outcome(planned(root, rank_table=table)) == expected(range(2))


def test_finding_the_profile(tmp_path):
    (tmp_path / "cluster_profiler/rank0_ascend_pt").mkdir(parents=True)
    assert find_legacy(scan(tmp_path)) is None
    first = make_tree(tmp_path / "logs/first")
    inputs = find_legacy(scan(tmp_path))
    assert set(inputs.files) == {first / name for name in snapshot(first)}
    assert repr(inputs) == repr(find_legacy(scan(tmp_path)))
    second = make_tree(tmp_path / "logs/second")
    with pytest.raises(AfterrunError, match="Several legacy profiles"):
        planned(tmp_path)
    assert outcome(planned(second)) == expected(range(4))
    make_tree(first / "backup")
    assert codes(planned(first)) == ["ambiguous-input"]


@pytest.mark.parametrize("alias", ["../../elsewhere", "{}/elsewhere", "..", "2/../1"])
def test_an_alias_cannot_lead_elsewhere(root, alias):
    shutil.copytree(root / "cluster_profiler/2", root.parent / "elsewhere")
    shutil.copytree(host_folder(root, 2), root / "profiler")
    text = f"192.0.2.1 {alias.format(root.parent)}\n192.0.2.2 1\n"
    (root / "host_ips_mapping.txt").write_text(text)
    result = planned(root)
    assert (outcome(result), codes(result)[0]) == (expected([2, 3]), "missing-host")


@pytest.mark.parametrize("link", ["2", "2/profiler", "2/profiler/" + named(TRACE, 0)])
@pytest.mark.parametrize("place", ["outside the job", "another host"])
@pytest.mark.parametrize("is_scoped", [False, True])
def test_a_link_cannot_lead_out_of_the_hosts_folder(root, link, place, is_scoped):
    path = root / "cluster_profiler" / link
    path.rename(target := root.parent / "elsewhere")
    path.symlink_to(target if place != "another host" else root / f"cluster_profiler/1{link[1:]}")
    result = plan(find_legacy(scan(root, Scope((root,) if is_scoped else None))))
    assert expected([2, 3]).items() <= outcome(result).items() <= expected(range(4)).items()
    assert named(TRACE, 0) not in outcome(result)
    assert "unreadable-file" in codes(result)


def test_links_within_the_hosts_folder_are_followed_and_loops_end(root):
    (folder := host_folder(root, 1)).rename(folder.with_name("profiler-1626"))
    folder.symlink_to("profiler-1626")
    (folder / "again").symlink_to(root)
    assert outcome(planned(root)) == expected(range(4))


@pytest.mark.parametrize("name", ["host_ips_mapping.txt", "hccl.json"])
def test_mutated_settings_end_in_a_plan_or_a_message(root, name):
    chance, original, endings = random.Random(3), (root / name).read_bytes(), set()
    for _ in range(200):
        (root / name).write_bytes(mutated(original, chance))
        try:
            endings.add(bool(outcome(planned(root))))
        except AfterrunError:
            endings.add("refused")
    assert endings == {True, "refused"}

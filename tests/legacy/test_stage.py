import csv
import json
import os
import random
import shutil

import pytest
import xxhash

from afterrun.core.errors import AfterrunError
from afterrun.core.pool import Lost
from afterrun.legacy import stage
from afterrun.legacy.average_row import with_json_average
from tests.launch.making import SECRET, mutated, servers_table, write_table
from tests.legacy.making import (
    codes,
    copies,
    expected,
    host_folder,
    make_tree,
    planned,
    run,
    snapshot,
)

EVERY_NAME = """
    step_trace_raw_N_detail_time.csv aicore_intermediate_N_detail.csv aicore_intermediate_N_type.csv
    step_trace_point_info_N.json hccl_raw_N.csv framework_raw_N.csv aicpu_intermediate_N.csv
    output_op_compute_time_N.txt output_op_compute_time_detail_N.txt output_format_data_hwts_N.txt
    output_data_preprocess_aicpu_N.txt output_timeline_data_N.txt min_cycle_counter_N.txt
    ascend_timeline_display_N.json ascend_timeline_summary_N.json timeline_display_N.json
    timeline_summary_N.json memory_usage_summary_N.json memory_usage_details_N.json
    memory_usage_N.pb flops_N.txt flops_summary_N.json flops_scope_N.json pipeline_profiling_N.json
    minddata_pipeline_raw_N.csv minddata_cpu_utilization_N.json minddata_aicpu_N.txt
    device_queue_profiling_N.txt dataset_iterator_profiling_N.txt minddata_pipeline_summary_N.json
    minddata_pipeline_summary_N.csv minddata_getnext_profiling_N.txt cpu_op_detail_info_N.csv
    cpu_op_type_info_N.csv cpu_op_execute_timestamp_N.txt gpu_op_detail_info_N.csv
    gpu_op_type_info_N.csv gpu_activity_data_N.csv gpu_timeline_display_N.json
    gpu_timeline_summary_N.json gpu_op_execute_timestamp_N.txt activity_execute_timestamp_N.txt
    step_trace_profiling_N.txt start_time_N.txt flops_utilization_step_N.json
    ascend_cluster_analyse_pipeline-parallel_2_4_N.csv gpu_cluster_analyse_data-parallel_1_16_N.csv
    parallel_strategy_N.json dynamic_shape_info_N.json pynative_op_intermediate_N_detail.csv
    pynative_op_intermediate_N_type.csv profiler_info_N.json
""".split()  # noqa: SIM905

LINKS = {"1-0": {"SDMA": [4.36566, 94356.992, 2e07]}, "0-8": {"RDMA": [1, 2, 3, 4e-05]}}
AVERAGES = {"allReduce_1_1": [4.5, 5.5e-05, LINKS], "allGather_2_1": [0, 0, {}]}


def communication(folder, line_end="\r\n"):
    """A file as MindSpore 1.3 writes it: the last cell is a dict that was not encoded."""
    steps = json.dumps({name: ["1", *costs] for name, costs in AVERAGES.items()})
    with (path := folder / "hccl_raw_0.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator=line_end)
        writer.writerow(["step_num", "cost", "wait", "link_info", "communication_operator_cost"])
        writer.writerow([1, 4.5, 0.1, json.dumps(LINKS), steps])
        writer.writerow(["-", 4.5, 0.1, json.dumps(LINKS), AVERAGES])
    return path


def manifest(out):
    return json.loads((out / "profiler/conversion_manifest.json").read_text())


@pytest.mark.parametrize("devices", [range(8), (10, 1, 11, 0, 15)])
def test_every_name_goes_to_its_own_rank(tmp_path, out, pool, devices):
    root = make_tree(tmp_path / "job", servers_table(devices=devices), EVERY_NAME)
    before = snapshot(root)
    result = run(root, out, pool)
    assert copies(out) == expected(range(2 * len(devices)), EVERY_NAME)
    assert {finding.severity for finding in result.findings} <= {"warning"}
    assert (snapshot(root), os.listdir(out)) == (before, ["profiler"])


def test_the_manifest_accounts_for_every_file(root, out, pool):
    (host_folder(root, 1) / "flops_1.txt").write_bytes(large := random.Random(0).randbytes(3 << 20))
    (host_folder(root, 1) / os.fsdecode(b"notes\xff.txt")).touch()
    result = run(root, out, pool)
    files, record = snapshot(out / "profiler"), manifest(out)
    entries = {entry["target"]: entry for entry in record["files"]}
    assert entries.keys() == files.keys() - {"conversion_manifest.json"}
    assert all(e["checksum"] == xxhash.xxh128_hexdigest(files[t]) for t, e in entries.items())
    assert entries["flops_3.txt"] == {
        "source": "cluster_profiler/1/profiler/flops_1.txt",
        "target": "flops_3.txt",
        "host": "192.0.2.2",
        "device": 1,
        "rank": 3,
        "size_bytes": len(large),
        "checksum": xxhash.xxh128_hexdigest(large),
    }
    info = json.loads(files["profiler_info_2.json"])
    assert info == {"context_mode": "graph", "rank_id": 2, "rank_size": 4}
    assert (len(record["left_out"]), len(record["problems"])) == (1, 1)
    assert result.checks[0].note == "17 files for 4 of 4 ranks"


@pytest.mark.parametrize("line_end", ["\r\n", "\n"])
def test_the_average_row_becomes_json_and_nothing_else_changes(root, out, pool, line_end):
    before = communication(host_folder(root, 1), line_end).read_bytes()
    run(root, out, pool)
    after = copies(out)["hccl_raw_2.csv"]
    *_, average = csv.reader(after.decode().splitlines())
    assert json.loads(average[4]) == {name: ["-", *costs] for name, costs in AVERAGES.items()}
    assert after.startswith(before[: before.index(b"'")])
    assert after.endswith(b'"' + line_end.encode())
    changed = [e["target"] for e in manifest(out)["files"] if e["source"] and "change" in e]
    assert changed == ["hccl_raw_2.csv"]
    assert with_json_average(after) is None


def test_a_mutated_average_row_is_mended_or_left_alone(tmp_path):
    chance, original = random.Random(1), communication(tmp_path).read_bytes()
    start, end = original.index(b"{'"), original.rindex(b'"')
    head, tail, mended_count = original[:start], original[end:], 0
    for _ in range(1000):
        if mended := with_json_average(head + mutated(original[start:end], chance) + tail):
            cell = mended.removeprefix(head).removesuffix(tail).replace(b'""', b'"')
            assert all(costs[0] == "-" for costs in json.loads(cell.decode("latin-1")).values())
            mended_count += 1
    assert 0 < mended_count < 1000


def test_a_repeat_is_harmless_and_follows_the_source(root, out, pool):
    run(root, out, pool)
    first = snapshot(out)
    (out / "profiler/.DS_Store").touch()
    run(root, out, pool)
    assert snapshot(out) == first
    (host_folder(root, 2) / "hccl_raw_0.csv").write_bytes(b"collected again")
    run(root, out, pool)
    assert (out / "profiler/hccl_raw_0.csv").read_bytes() == b"collected again"
    assert os.listdir(out) == ["profiler"]


def test_a_repeat_keeps_the_last_copy_of_what_the_source_has_lost(root, out, pool):
    run(root, out, pool)
    first = snapshot(out)
    shutil.rmtree(root / "cluster_profiler/1")
    with pytest.raises(AfterrunError, match="files that the source no longer has"):
        run(root, out, pool)
    assert snapshot(out) == first


@pytest.mark.parametrize(
    ("is_converted", "name", "cause"),
    [
        (False, "profiler/hccl_raw_9.csv", "not from an earlier conversion"),
        (False, "profiler", "is a link or a file"),
        (True, "profiler/notes/mine.txt", r"added or changed .*\(notes\)"),
        (True, "profiler/hccl_raw_0.csv", r"added or changed .*\(hccl_raw_0.csv\)"),
        (True, "profiler/conversion_manifest.json", "not from an earlier conversion"),
    ],
)
def test_other_peoples_files_are_left_alone(root, out, pool, is_converted, name, cause):
    if is_converted:
        run(root, out, pool)
    write_table(out / name, "mine")
    before = snapshot(out)
    with pytest.raises(AfterrunError, match=cause):
        run(root, out, pool, any_source=True)
    assert snapshot(out) == before


def test_another_profiles_conversion_is_replaced_only_in_our_own_folder(root, out, pool):
    run(root, out, pool)
    other = make_tree(root.parent / "other", servers_table(hosts=1))
    with pytest.raises(AfterrunError, match="the conversion of another profile"):
        run(other, out, pool)
    run(other, out, pool, any_source=True)
    assert copies(out) == expected([0, 1])


def test_files_beside_an_empty_profiler_folder_stay(root, out, pool):
    (out / "profiler").mkdir(parents=True)
    (out / "notes.txt").write_text("mine")
    run(root, out, pool)
    assert (copies(out), (out / "notes.txt").read_text()) == (expected(range(4)), "mine")


@pytest.mark.parametrize(
    ("where", "cause"),
    [("cluster_profiler/1", "within the source"), ("hccl.json/out", "Cannot write")],
)
def test_a_wrong_destination_is_refused(root, pool, where, cause):
    before = snapshot(root)
    with pytest.raises(AfterrunError, match=cause):
        run(root, root / where, pool)
    assert snapshot(root) == before


def test_a_file_that_cannot_be_read_does_not_stop_the_others(root, out, pool):
    plan = planned(root)
    (host_folder(root, 1) / "hccl_raw_0.csv").unlink()
    (finding,) = stage.convert(plan, out, pool).findings
    assert (finding.code, finding.subject["rank"]) == ("unreadable-file", 2)
    assert expected(range(4)).keys() - copies(out).keys() == {"hccl_raw_2.csv"}


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_the_account_file_is_never_copied(root, out, pool, link):
    account = {"rank_size": 4, "cluster": {"192.0.2.1": {"user": "root", "passwd": SECRET}}}
    path = write_table(host_folder(root, 1) / "cluster_account_ip.json", account)
    link(path, path.with_name("flops_summary_0.json"))
    result = run(root, out, pool)
    assert codes(result) == ["unreadable-file", "not-converted"]
    assert SECRET not in repr((result, snapshot(out)))


def test_a_private_file_stays_private(root, out, pool):
    (host_folder(root, 2) / "hccl_raw_0.csv").chmod(0o400)
    run(root, out, pool)
    assert (out / "profiler/hccl_raw_0.csv").stat().st_mode & 0o777 == 0o600


class LosingPool:
    """Does every unit, but loses the outcome of the first `count`."""

    def __init__(self, count):
        self.count = count

    def stream(self, function, units, label):
        outcomes = [function(unit) for unit in units]
        return [Lost("it died")] * self.count + outcomes[self.count :]


def test_a_lost_unit_leaves_no_files_and_no_result_to_reuse(root, out, monkeypatch):
    monkeypatch.setattr(stage, "_FILES_PER_UNIT", 6)
    result = run(root, out, LosingPool(1))
    assert (copies(out), result.is_reusable) == (expected([2, 3]), False)
    before = snapshot(out)
    assert len(before) == len(manifest(out)["files"]) + 1
    with pytest.raises(AfterrunError, match="No file could be converted"):
        run(root, out, LosingPool(2))
    assert snapshot(out) == before


def test_the_rearranged_sample_becomes_its_origin(samples, out, pool):
    sample = samples / "legacy/legacy-2x2-rearranged"
    result = run(sample / "run", out, pool)
    origin = snapshot(samples / "legacy/flat-4rank-pipeline")
    targets = json.loads((sample / "expected.json").read_text())["source_to_target"].values()
    assert copies(out) == {name.removeprefix("profiler/"): origin[name] for name in targets}
    assert result.findings == []


def test_a_real_devices_folder_is_converted_whole(samples, tmp_path, out, pool):
    root = make_tree(tmp_path / "job", servers_table(hosts=1, devices=[1]), patterns=())
    real = samples / "legacy/legacy-one-device/profiler"
    shutil.copytree(real, host_folder(root, 1), dirs_exist_ok=True)
    assert run(root, out, pool).findings == []
    assert copies(out) == {
        name.replace("_1", "_0").replace("info.json", "info_0.json"): data
        for name, data in snapshot(real).items()
    }

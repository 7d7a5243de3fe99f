import json

import pytest

from afterrun.launch.stage import check_launch, named_launch
from afterrun.launch.variable_rules import RULES
from afterrun.launch.variables import VARIABLES
from tests.launch.making import (
    CM_MODE,
    REC_SDK,
    TABLE_MODE,
    check,
    cloud_table,
    edited,
    lab_table,
    problems,
    servers_table,
    values,
    write_table,
)

# Values that pass, and values that fail.
EDGES = {
    "MXREC_LOG_LEVEL": ("DEBUG CRITICAL", "info TRACE"),
    "TF_DEVICE": ("NPU NONE", "npu TPU"),
    "AclTimeout": ("-1 2147483647", "-2 2147483648"),
    "HD_CHANNEL_SIZE": ("2 8192 +8 08 1_0", "1 8193 8.0 abc"),
    "KEY_PROCESS_THREAD_NUM": ("1 10", "0 11"),
    "MAX_UNIQUE_THREAD_NUM": ("1 8", "0 9"),
    "FAST_UNIQUE": ("0 1", "true 01"),
    "HOT_EMB_UPDATE_STEP": ("1 1000", "0 1001"),
    "GLOG_stderrthreshold": ("-2 2", "-3 3"),
    "USE_COMBINE_FAAE": ("0 1", "2"),
    "RECORD_KEY_COUNT": ("0 1", "2"),
    "SSD_SAVE_COMPACT_LEVEL": ("0 2", "-1 3"),
    "USE_SHM_SWAP": ("0 1", "2"),
    "HUGE_TLB_ENABLE": ("0 1", "2"),
    "LCCL_DETERMINISTIC": ("0 1", "2"),
    "LCAL_COMM_ID": ("192.0.2.1:10067 [2001:db8::1]:1", "192.0.2.1 node:1 192.0.2.1:0"),
    "ASCEND_VISIBLE_DEVICES": ("0 0-2,4", "2-0 0,,1 0-99999999999"),
    "OMPI_COMM_WORLD_RANK": ("0 4095", "-1 4096"),
    "OMPI_COMM_WORLD_SIZE": ("1 4095", "0 +1"),
    "OMPI_COMM_WORLD_LOCAL_SIZE": ("1 4095", "0 4096"),
    "CM_CHIEF_DEVICE": ("0 511", "-1 512"),
    "CM_WORKER_SIZE": ("0 512", "-1 513 32769"),
    "CM_CHIEF_IP": ("192.0.2.1 2001:db8::1", "node1 192.0.2.256"),
    "CM_CHIEF_PORT": ("0 65520", "65521"),
    "CM_WORKER_IP": ("192.0.2.1", "192.0.2"),
    "RANK_SIZE": ("1 100000", "0 8p"),
    "DEVICE_ID": ("0 15", "-1"),
    "HCCL_CONNECT_TIMEOUT": ("120 7200", "119 7201"),
    "HCCL_EXEC_TIMEOUT": ("0 2147483647", "-1 2147483648"),
    "HCCL_BUFFSIZE": ("1 4096", "0 1_0"),
    "HCCL_IF_BASE_PORT": ("1024 65520", "1023 65521"),
    "HCCL_RDMA_SL": ("0 7", "8"),
    "HCCL_RDMA_TC": ("0 252", "130 256"),
    "HCCL_SOCKET_FAMILY": ("AF_INET AF_INET6", "ipv4"),
    "HCCL_INTRA_PCIE_ENABLE": ("1", "2"),
    "HCCL_INTRA_ROCE_ENABLE": ("1", "2"),
}


def invalid(result):
    return [name for code, name in problems(result) if code == "invalid-variable"]


@pytest.mark.parametrize("name", sorted(VARIABLES.keys() - {"RANK_TABLE_FILE", "RANK_ID"}))
def test_the_edges_of_each_variable(tmp_path, name):
    passing, failing = (side.split() for side in EDGES[name])
    for value in [*passing, *failing, ""]:
        result = check(tmp_path, REC_SDK | TABLE_MODE | {name: value})
        assert invalid(result) == ([] if value in passing else [name]), value


def test_all_problems_come_at_once_and_say_what_is_allowed(tmp_path):
    wrong = {"HD_CHANNEL_SIZE": "1", "FAST_UNIQUE": "2", "HCCL_RDMA_SL": "9"}
    result = check(tmp_path, REC_SDK | CM_MODE | wrong)
    assert invalid(result) == list(wrong)
    assert result.findings[0].message.endswith(
        "launch.env, HD_CHANNEL_SIZE is '1'. It must be a whole number from 2 to 8192. "
        "Rec SDK stops the job as it starts."
    )


@pytest.mark.parametrize(
    ("name", "value", "meant"),
    [
        ("MXREC_LOG_LEVEL", "info", "INFO"),
        ("MXREC_LOG_LEVEL", "WARN", "WARNING"),
        ("FAST_UNIQUE", "True", "1"),
        ("FAST_UNIQUE", "01", "1"),
        ("FAST_UNIQUE", "1\r", "1"),
        ("HD_CHANNEL_SIZE", "8.0", "8"),
        ("HCCL_CONNECT_TIMEOUT", "1,200s", "1200"),
        ("HCCL_SOCKET_FAMILY", '"af_inet6"', "AF_INET6"),
    ],
)
def test_a_near_miss_in_a_value_gets_a_suggestion(monkeypatch, name, value, meant):
    monkeypatch.setenv(name, value)
    assert check_launch(named_launch(None, None)).findings[0].advice == (
        f"Did you mean {name}={meant}?"
    )


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("RECSDK_LOG_LEVEL", "MXREC_LOG_LEVEL"),
        ("DEVICE_TYPE", "TF_DEVICE"),
        ("ACL_TIMEOUT", "AclTimeout"),
        ("GLOG_STDERRTHREAHOLD", "GLOG_stderrthreshold"),
        ("hd_channel_size", "HD_CHANNEL_SIZE"),
        ("HCCL_BUFFER_SIZE", "HCCL_BUFFSIZE"),
        ("HCCL_CONNECTION_TIMEOUT", "HCCL_CONNECT_TIMEOUT"),
    ],
)
def test_a_near_miss_in_a_name_gets_a_suggestion(tmp_path, name, meant):
    result = check(tmp_path, CM_MODE | {"FAST_UNIQUE": "0", name: "1"})
    assert problems(result) == [("doubtful-variable", name)]
    assert f"Did you mean {meant}?" in result.findings[0].message


def test_real_variables_of_other_software_are_no_near_misses(tmp_path):
    names = """NCCL_BUFFSIZE NCCL_SOCKET_FAMILY HCCL_DETERMINISTIC ASCEND_RT_VISIBLE_DEVICES
        CUDA_VISIBLE_DEVICES OMPI_COMM_WORLD_LOCAL_RANK DEVICE_IDS DEVICE_NUM ASCEND_DEVICE_ID
        RANK_INDEX LOCAL_RANK_SIZE HCCL_IF_IP HCCL_SOCKET_IFNAME HCCL_RDMA_TIMEOUT WORLD_SIZE
        HCCL_EVENT_TIMEOUT HCCL_P2P_BUFFSIZE GLOG_logtostderr MXREC_MODE rank_id"""
    variables = CM_MODE | {"FAST_UNIQUE": "0"} | dict.fromkeys(names.split(), "1")
    assert problems(check(tmp_path, variables)) == []


def test_a_stack_that_is_not_used_raises_nothing(tmp_path):
    shared = {"GLOG_stderrthreshold": "3", "TF_DEVICE": "/gpu:0", "OMPI_COMM_WORLD_SIZE": "8192"}
    shared |= {"DEVICE_TYPE": "gpu", "LCCL_DETERMINISTIC": "1"}
    neither = check(tmp_path, shared | {"DEVICE_ID": "serial-1", "RANK_ID": "chief"})
    assert (neither.findings, values(neither), neither.checks[0].is_made) == ([], {}, False)
    hccl_only = check(tmp_path, shared | {"HCCL_BUFFSIZE": "400"})
    assert hccl_only.findings == []
    assert "GLOG_stderrthreshold" not in values(hccl_only)


def swapped():
    edits = {"server_list.1.device.0.device_id": "1", "server_list.1.device.1.device_id": "0"}
    return edited(servers_table(), edits)


def bare():
    return edited(servers_table(hosts=1), {"server_list.0.device.0.device_ip": ""})


def upper_half():
    return servers_table(hosts=1, devices=(4, 5, 6, 7))


SDK_TABLE, SDK_CM = REC_SDK | TABLE_MODE, REC_SDK | CM_MODE
MPI_RANK, MPI_SIZE = "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"
VISIBLE = TABLE_MODE | {"ASCEND_VISIBLE_DEVICES": "0-1"}
PCIE, ROCE = "HCCL_INTRA_PCIE_ENABLE", "HCCL_INTRA_ROCE_ENABLE"

# The rule, a launch and its table, and one variable with a value that passes and one that fails.
CASES = [
    ("table-file", TABLE_MODE, None, "RANK_TABLE_FILE", "/a/t.json", "/a/t.txt"),
    ("launch-mode", SDK_TABLE, None, "RANK_TABLE_FILE", "/a/t.json", ""),
    ("launch-mode", SDK_TABLE, None, "RANK_TABLE_FILE", "/a/t.json", None),
    ("cm-complete", CM_MODE, None, "CM_CHIEF_DEVICE", "0", None),
    ("cm-size", CM_MODE, None, "CM_WORKER_SIZE", "513", "0"),
    ("cm-size", SDK_CM, None, "CM_WORKER_SIZE", "512", "513"),
    ("chief-device", SDK_CM, None, "CM_CHIEF_DEVICE", "7", "8"),
    ("one-mode", CM_MODE, None, "RANK_TABLE_FILE", "", "/a/t.json"),
    ("one-mode", CM_MODE, None, "RANK_ID", None, "0"),
    ("within-size", {"RANK_SIZE": "8"}, None, "RANK_ID", "7", "8"),
    ("within-size", SDK_CM | {MPI_SIZE: "8"}, None, MPI_RANK, "7", "8"),
    ("within-size", SDK_CM | {MPI_SIZE: "8"}, None, "OMPI_COMM_WORLD_LOCAL_SIZE", "8", "9"),
    ("rank-in-table", TABLE_MODE, servers_table, "RANK_ID", "3", "4"),
    ("rank-in-table", TABLE_MODE, cloud_table, "RANK_ID", "pod1", "pod2"),
    ("rank-in-table", {"RANK_SIZE": "8"}, None, "RANK_ID", "0", "-1"),
    ("rank-in-table", SDK_TABLE | {"RANK_ID": "9"}, servers_table, MPI_RANK, "3", "4"),
    ("device-of-rank", TABLE_MODE | {"RANK_ID": "2"}, servers_table, "DEVICE_ID", "0", "2"),
    ("device-of-rank", TABLE_MODE | {"RANK_ID": "1"}, upper_half, "DEVICE_ID", "1", "4"),
    ("devices-visible", TABLE_MODE, servers_table, "ASCEND_VISIBLE_DEVICES", "0-3", "2,3"),
    ("job-size", TABLE_MODE, servers_table, "RANK_SIZE", "4", "2"),
    ("job-size", SDK_CM, None, MPI_SIZE, "8", "16"),
    ("table-for-rec-sdk", VISIBLE, lab_table, "FAST_UNIQUE", None, "0"),
    ("device-order", VISIBLE, swapped, "FAST_UNIQUE", None, "0"),
    ("intra-host-link", {PCIE: "1"}, None, ROCE, "0", "1"),
    ("intra-host-link", {PCIE: "0"}, None, ROCE, "1", None),
    ("roce-addresses", TABLE_MODE, bare, ROCE, None, "1"),
    ("exec-timeout", TABLE_MODE, lab_table, "HCCL_EXEC_TIMEOUT", "17340", "0"),
    ("set-by-launcher", SDK_CM, None, "ASCEND_VISIBLE_DEVICES", "0", None),
    ("connect-timeout", TABLE_MODE, servers_table, "HCCL_CONNECT_TIMEOUT", "900", None),
    ("small-buffer", {}, None, "HCCL_BUFFSIZE", "200", "50"),
]


def broken_rules(result):
    return [finding.subject["rule"] for finding in result.findings if "rule" in finding.subject]


@pytest.mark.parametrize(("rule", "launch", "make", "name", "passing", "failing"), CASES)
def test_each_rule_passes_and_fails(tmp_path, rule, launch, make, name, passing, failing):
    table = make and make()
    assert broken_rules(check(tmp_path, launch | {name: passing}, table)) == []
    assert broken_rules(check(tmp_path, launch | {name: failing}, table)) == [rule]


def test_every_rule_has_a_case():
    assert {"same-table", *(case[0] for case in CASES)} == {rule.name for rule in RULES}


def test_the_current_environment_needs_its_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RANK_TABLE_FILE", "lr=0.1/hccl.json")
    assert broken_rules(check_launch(named_launch(None, None))) == ["table-file"]
    write_table(tmp_path / "lr=0.1/hccl.json", servers_table(hosts=1))
    result = check_launch(named_launch(None, None))
    assert (result.findings, len(result.rows["rank_placement"])) == ([], 2)
    other = write_table(tmp_path / "other.json", upper_half())
    assert broken_rules(check_launch(named_launch(None, other))) == ["same-table"]


@pytest.mark.parametrize(
    ("key", "table_name"),
    [
        ("recsdk-demo-rank-table", "v1.0-yolov5/hccl_8p.json"),
        ("recsdk-demo-cm", None),
        ("recsdk-dlrm", "v1.0-yolov5/hccl_8p.json"),
        ("mindspore-yolov5-rank3", "v1.0-yolov5/hccl_8p.json"),
        ("mindspore-docs-host2-first-process", "v1.0-16p-2servers.json"),
    ],
)
def test_sample_settings_are_valid(samples, tmp_path, key, table_name):
    noted = json.loads((samples / "launch-env/settings.json").read_text())[key]
    at_run_time = "192.0.2.1" if table_name is None else str(samples / "rank-tables" / table_name)
    result = check(tmp_path, {k: at_run_time if "<" in v else v for k, v in noted.items()})
    assert problems(result) == []
    assert [c.is_made for c in result.checks] == [True, table_name is not None]

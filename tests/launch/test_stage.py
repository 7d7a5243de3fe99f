import json
import sqlite3
from contextlib import closing

import pytest

from afterrun.core.errors import AfterrunError
from afterrun.core.scope import Scope
from afterrun.core.tree import scan
from afterrun.launch.stage import VariableRow, check_launch, find_launch, named_launch
from afterrun.store.tables import launch as tables
from tests.launch.making import (
    CM_MODE,
    REC_SDK,
    SECRET,
    TABLE_MODE,
    check,
    problems,
    servers_table,
    values,
    write_env,
    write_table,
)


@pytest.fixture
def job(tmp_path):
    (folder := tmp_path / "作业 [1]").mkdir()
    return folder


def find(job, **named):
    return find_launch(scan(job, Scope((job,))), **named)


def metadata(path, variables):
    return write_table(path / "profiler_metadata.json", {"ENV_VARIABLES": variables})


def test_a_job_without_launch_input_ignores_our_own_environment(job, monkeypatch):
    monkeypatch.setenv("HCCL_BUFFSIZE", "0")
    (job / "._launch.env").write_bytes(b"\0\5\26\7")
    assert find(job) is None
    write_table(job / "hccl.json", servers_table())
    result = check_launch(find(job))
    assert (result.findings, [c.is_made for c in result.checks]) == ([], [False, True])


def test_rows_hold_the_values_in_force_and_fit_the_store(job):
    variables = REC_SDK | TABLE_MODE | {"HD_CHANNEL_SIZE": "040", "FAST_UNIQUE": "1", "A": SECRET}
    result, source = check(job, variables, servers_table()), str(job / "launch.env")
    rows = {row.name: row for row in result.rows["launch_variable"]}
    assert rows["HD_CHANNEL_SIZE"] == VariableRow("HD_CHANNEL_SIZE", "40", "40", True, source)
    assert rows["FAST_UNIQUE"] == VariableRow("FAST_UNIQUE", "1", "0", False, source)
    assert rows["AclTimeout"] == VariableRow("AclTimeout", "-1", "-1", True, "default")
    assert result.rows["rank_placement"][3] == (3, "192.0.2.2", 1)
    for name, (row, *_) in result.rows.items():
        assert ("result_id", *row._fields) == tuple(getattr(tables, name).columns.keys())


def test_the_variable_settles_which_table_is_the_jobs(job):
    small = write_table(job / "conf/hccl_2p.json", servers_table(hosts=1))
    large = write_table(job / "conf/hccl_4p.json", servers_table())
    rivals = find(job)
    assert (rivals.rank_table, problems(check_launch(rivals))) == (
        None,
        [("ambiguous-input", None)],
    )
    for value in (large, "conf/hccl_4p.json", "/train/hccl_4p.json", "$(pwd)/hccl_4p.json"):
        write_env(job / "env.txt", {"RANK_TABLE_FILE": value})
        assert find(job).rank_table == large
    assert find(job, rank_table=small).rank_table == small


def test_a_path_of_the_training_host_is_not_checked_and_not_wrong(job):
    write_env(job / "a.env", {"RANK_TABLE_FILE": "later/hccl.json"})
    inputs = find(job)
    assert problems(check_launch(inputs)) == [("not-checked", "RANK_TABLE_FILE")]
    assert inputs.files == (job / "a.env", job / "later/hccl.json")


def test_nothing_outside_the_scope_is_read_or_shown_to_exist(job, tmp_path):
    outside = tmp_path / "hccl.json"
    write_env(job / "a.env", {"RANK_TABLE_FILE": outside})
    absent = find(job)
    write_table(outside, servers_table())
    assert (find(job), absent.rank_table, absent.files) == (absent, None, (job / "a.env",))
    (job / "b.env").symlink_to(write_env(tmp_path / "other.env", {"HCCL_BUFFSIZE": SECRET}))
    for inputs in (find(job), find(job, env_file=job / "b.env"), find(job, rank_table=outside)):
        result = check_launch(inputs)
        assert result.findings[0].code == "unreadable-file"
        assert (result.rows["rank_placement"], SECRET in repr(result)) == ([], False)
        assert set(inputs.files) <= {job / "a.env"}


def test_the_hosts_of_one_launch_are_all_checked_and_a_fault_told_once(job):
    write_env(job / ".env", {"TOKEN": SECRET, "DEVICE_ID": "serial-1", "DEVICE_TYPE": "phone"})
    for host, address in enumerate(["192.0.2.1", "node2"]):
        variables = CM_MODE | {"CM_WORKER_IP": address, "HCCL_RDMA_SL": "8"}
        write_env(job / f"host{host}/env.txt", variables)
    result = check_launch(find(job))
    assert [name for _, name in problems(result)] == ["HCCL_RDMA_SL", "CM_WORKER_IP"]
    assert values(result)["CM_WORKER_IP"] == "192.0.2.1, node2"


def test_environments_that_disagree_compete(job):
    write_env(job / "a.env", CM_MODE)
    named = write_env(job / "b.env", CM_MODE | {"CM_CHIEF_PORT": "70000"})
    (finding,) = check_launch(find(job)).findings
    assert (finding.code, "CM_CHIEF_PORT" in finding.message) == ("ambiguous-input", True)
    result = check_launch(find(job, env_file=named))
    assert problems(result) == [("invalid-variable", "CM_CHIEF_PORT")]


def test_a_capture_records_some_variables_with_empty_for_unset(job):
    path = metadata(job, {"HCCL_RDMA_TC": "", "HCCL_INTRA_PCIE_ENABLE": "0", "HCCL_ALGO": SECRET})
    for inputs in (find(job, recorded=[path]), named_launch(path, None)):
        result = check_launch(inputs)
        assert result.findings == []
        assert values(result) == {"HCCL_RDMA_TC": "132", "HCCL_INTRA_PCIE_ENABLE": "0"}


def test_recorded_variables_are_checked_and_compared_between_ranks(job):
    with closing(sqlite3.connect(database := job / "rank 1?.db")) as db, db:
        db.execute("CREATE TABLE META_DATA (name TEXT, value TEXT)")
        recorded = json.dumps({"HCCL_RDMA_TC": "130"})
        db.execute("INSERT INTO META_DATA VALUES ('ENV_VARIABLES', ?)", [recorded])
    (damaged := job / "rank2.db").write_bytes(b"not a database" * 99)
    paths = [metadata(job / "rank0", {"HCCL_RDMA_TC": ""}), database, damaged, job / "gone.json"]
    before = sorted(job.iterdir())
    result = check_launch(find(job, recorded=paths))
    assert [code for code, _ in problems(result)] == ["invalid-variable", "doubtful-variable"]
    assert sorted(job.iterdir()) == before


def test_version_1_1_is_not_checked(job):
    result = check_launch(named_launch(None, write_table(job / "t.json", {"version": "1.1"})))
    assert (problems(result), result.checks[1].is_made) == ([("not-checked", None)], False)


def test_a_named_file_that_is_absent_is_a_wrong_call(job):
    with pytest.raises(AfterrunError, match=r"gone\.env: no such file"):
        named_launch(job / "gone.env", None)


@pytest.mark.parametrize(
    "pattern", ["pt4-text/*/*metadata.json", "pt2-db-level0/*/*/*profiler*.db"]
)
def test_sample_captures(samples, job, pattern):
    result = check_launch(find(job, recorded=sorted((samples / "ascend").glob(pattern))))
    assert (result.findings, values(result)) == ([], {"HCCL_RDMA_SL": "4", "HCCL_RDMA_TC": "132"})

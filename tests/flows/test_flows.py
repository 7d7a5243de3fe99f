"""The flows, on one temporary server."""

import errno
import os
import random
import shutil
import subprocess
import time
from dataclasses import replace

import pytest
from prefect import flow
from prefect.settings import get_current_settings

from afterrun.flows import stages
from afterrun.flows.branches import finished
from afterrun.flows.connection import prefect_server
from afterrun.flows.nightly import nightly
from afterrun.flows.parameters import Options
from afterrun.simulate.ascend import write_job
from afterrun.tasks.step import step
from tests.support import (
    AFTERRUN,
    OUTPUT,
    SMALL,
    afterrun,
    afterrun_json,
    column,
    copy_demo_graph,
    edit_database,
    edit_json,
    rows,
    wait_for,
)


@pytest.fixture(scope="module", autouse=True)
def environment():
    """Flows in this process use the server, and so do commands that are given this."""
    with prefect_server():
        api = get_current_settings().api
        password = api.auth_string.get_secret_value()
        yield os.environ | {"PREFECT_API_URL": api.url, "PREFECT_API_AUTH_STRING": password}


@pytest.fixture
def night(tmp_path, store):
    def run(quiet_minutes=0, retention_days=0, **options):
        options = Options(store=str(store), workers=1, **options)
        return {
            it.job: it
            for it in nightly(str(tmp_path / "jobs"), quiet_minutes, retention_days, options)
        }

    return run


def codes(job_night):
    return {finding.code for finding in job_night.findings}


def test_a_night_goes_on_past_broken_jobs_and_skips_unchanged_ones(tmp_path, store, environment):
    write_job(tmp_path / "good", SMALL)
    (write_job(tmp_path / "damaged", SMALL)[3] / OUTPUT / "communication.json").write_text("{")
    write_job(tmp_path / "misconfigured", SMALL)
    (tmp_path / "misconfigured/afterrun.toml").write_text("nmae = 'x'")
    (tmp_path / "empty").mkdir()
    (tmp_path / "latest").symlink_to("good")

    def night(*flags):
        command = ("nightly", tmp_path, "--quiet-minutes", 0, "--store", store, *flags)
        jobs = afterrun_json(*command, status=1, env=environment)["jobs"]
        return {it["job"]: (it["status"], it["skipped"], it["run_id"]) for it in jobs}

    never_run = {"empty": ("warning", True, None), "misconfigured": ("failed", False, None)}
    first = night()
    assert first == {"damaged": ("failed", False, 1), "good": ("ok", False, 2), **never_run}
    assert night() == {"damaged": ("failed", True, 1), "good": ("ok", True, 2), **never_run}
    assert night("--force") == first
    assert column(store, "SELECT count(*) FROM step_times") == [32]
    assert "run-2.html" in store.with_name("results-reports").joinpath("index.html").read_text()


def test_a_night_tells_of_a_regression_that_a_later_folder_reveals(tmp_path):
    slower = replace(SMALL, layer_ms=2 * SMALL.layer_ms, started_at_s=SMALL.started_at_s + 86_400)
    for folder, job in (("day9", SMALL), ("day10", slower)):
        write_job(tmp_path / "jobs" / folder, job)
        (tmp_path / "jobs" / folder / "afterrun.toml").write_text("name = 'llama'")
    options = Options(store=str(tmp_path / "store.db"), workers=1)
    nights = nightly(str(tmp_path / "jobs"), 0, 0, options)
    assert [codes(each) for each in nights] == [{"regression"}, set()]


def test_a_job_that_is_still_being_written_waits(tmp_path, night):
    write_job(tmp_path / "jobs/a", SMALL)
    waiting = night(quiet_minutes=10)["a"]
    assert (waiting.is_skipped, waiting.run_id, waiting.note) == (True, None, "still being written")
    for path in (tmp_path / "jobs").rglob("*"):
        os.utime(path, (time.time() - 700,) * 2)
    (tmp_path / "jobs/a/train.log").write_text("no input of ours")
    assert night(quiet_minutes=10)["a"].run_id == 1


def test_an_unchanged_stage_is_not_done_again_and_retention_spares_the_latest(
    tmp_path, night, store
):
    job = tmp_path / "jobs/a"
    write_job(job, SMALL)
    copy_demo_graph(job / "graph")
    night()
    # A mark that only a stored result, and no new one, can carry.
    edit_database(
        store, "UPDATE partition SET owned_nodes = -1; UPDATE run SET analysed_at = '2001'"
    )
    write_job(job, replace(SMALL, started_at_s=SMALL.started_at_s + 86_400))
    assert "wrong-edge-ends" in codes(night()["a"])
    assert rows(store, "SELECT DISTINCT run_id, owned_nodes FROM partitions") == [(1, -1), (2, -1)]
    assert column(store, "SELECT DISTINCT run_id FROM comm_ops") == [1, 2]
    assert night(retention_days=30)["a"].is_skipped
    assert column(store, "SELECT DISTINCT run_id FROM comm_ops") == [2]


def test_a_job_cannot_lead_outside_its_folder(tmp_path, night, store):
    private, jobs = tmp_path / "private", tmp_path / "jobs"
    write_job(private / "captures", SMALL)
    copy_demo_graph(private / "graph")
    (private / "a.env").write_text("HCCL_BUFFSIZE=private-value")
    (private / "table.json").write_text('{"server_list": [{"server_id": "private-value"}]}')
    for name in ("linked", "named", "table"):
        write_job(jobs / name, SMALL, ranks=[0])
    (jobs / "linked/launch.env").symlink_to(private / "a.env")
    (jobs / "named/afterrun.toml").write_text(
        "name = '../../x'\n[inputs]\nenv_file = '../../private/a.env'"
    )
    (jobs / "table/env.txt").write_text(f"RANK_TABLE_FILE={private / 'table.json'}")
    (jobs / "all").symlink_to(".")
    (jobs / "part").symlink_to(next((jobs / "table").glob("*_ascend_pt")))
    (jobs / "whole").symlink_to(private / "captures")

    def point_outside(metadata):
        for spec in metadata["edges"].values():
            spec["data"] = [str(private / "graph/dataset" / path) for path in spec["data"]]

    edit_json(copy_demo_graph(jobs / "dataset") / "dataset/metadata.json", point_outside)
    for path in (jobs / "dataset/dataset").rglob("*.csv"):
        path.unlink()
    refused = night()
    assert ("all" in refused, refused["part"].note) == (False, "refused")
    assert [refused[name].status for name in ("linked", "named", "whole", "dataset")] == [
        "failed"
    ] * 4
    assert "wrong-edge-ends" not in codes(refused["dataset"])
    assert "private-value" not in repr(refused) + store.read_bytes().decode("latin-1")
    allowed = night(allowed_roots=[str(private)])
    assert "wrong-edge-ends" in codes(allowed["dataset"])
    assert "invalid-variable" in codes(allowed["linked"]) & codes(allowed["../../x"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["jobs", "private"]


def test_each_stage_has_a_flow_of_its_own(tmp_path, store):
    write_job(tmp_path, SMALL)
    copy_demo_graph(tmp_path / "graph")
    (tmp_path / "launch.env").write_text("HCCL_BUFFSIZE=0")
    found = {}
    for stage_flow in (stages.analyze, stages.verify, stages.check_env):
        state = stage_flow(str(tmp_path), options=Options(store=str(store)), return_state=True)
        found[stage_flow.name] = (state.is_failed(), codes(finished(state).run))
    assert found == {
        "afterrun-analyze": (False, set()),
        "afterrun-verify": (True, {"wrong-edge-ends"}),
        "afterrun-check-env": (True, {"invalid-variable"}),
    }


def test_the_conversion_flow_and_the_job_flow_convert_a_legacy_tree(
    samples, tmp_path, store, environment
):
    source = samples / "legacy/legacy-2x2-rearranged/run"
    stages.convert(str(source), str(tmp_path))
    assert (tmp_path / "profiler/hccl_raw_3.csv").read_bytes() == (
        source / "cluster_profiler/2/profiler/hccl_raw_1.csv"
    ).read_bytes()
    afterrun("run", source, "--store", store, env=environment)
    assert rows(store, "SELECT count(DISTINCT rank), count(*) FROM step_times") == [(4, 20)]


def test_a_stage_that_cannot_start_does_not_stop_the_others(tmp_path, night):
    shutil.rmtree(write_job(tmp_path / "jobs/a", SMALL, ranks=[0])[0] / OUTPUT)
    (tmp_path / "jobs/a/launch.env").write_text("HCCL_BUFFSIZE=0")
    assert codes(night()["a"]) == {"not-checked", "invalid-variable"}


@pytest.mark.parametrize(("code", "tries"), [(errno.ESTALE, 3), (errno.EACCES, 1)])
def test_tasks_retry_passing_errors_only(code, tries):
    calls = []

    @step("read")
    def read():
        calls.append(code)
        raise OSError(code, "no")

    with pytest.raises(OSError, match="no"):
        flow(lambda: read.with_options(retry_delay_seconds=0.01)())()
    assert len(calls) == tries


def test_the_store_is_whole_after_a_kill_at_any_moment(tmp_path, store, environment):
    write_job(tmp_path, replace(SMALL, dp=4, layers=150))
    command = [AFTERRUN, "run", tmp_path, "--force", "--store", store]
    work, rng = store.with_name("results-work"), random.Random(7)

    def start():
        before = set(work.glob("*"))
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        wait_for(lambda: set(work.glob("*")) - before, "the run to begin")
        return process, time.monotonic()

    process, began = start()
    assert process.wait() == 0
    length_s = time.monotonic() - began
    state = (
        "SELECT (SELECT count(*) FROM comm_ops), (SELECT count(*) FROM checks), status FROM runs"
    )
    whole = rows(store, state)
    for _ in range(20):
        process, _ = start()
        time.sleep(rng.uniform(0, 0.7 * length_s))
        process.kill()
        process.wait()
        assert column(store, "PRAGMA integrity_check") == ["ok"]
        assert rows(store, state) == whole
    afterrun(*command[1:], env=environment)
    assert rows(store, state) == whole
    assert not list(store.parent.rglob(".afterrun-*"))


def test_a_folder_whose_name_is_not_utf_8(tmp_path, night):
    write_job(tmp_path / "jobs" / os.fsdecode("训练".encode("gbk")), SMALL)
    assert [it.status for it in night().values()] == ["ok"]

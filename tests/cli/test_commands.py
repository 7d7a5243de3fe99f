"""The installed command, as people and programs call it."""

import csv
import json
import os
import pty
import subprocess
import sys

import pandas as pd
import pytest

from afterrun import api
from afterrun.simulate.ascend import write_job
from afterrun.store import schema
from tests.support import OUTPUT, SMALL, afterrun, afterrun_json, column, copy_demo_graph


@pytest.fixture
def job(tmp_path):
    write_job(tmp_path / "job", SMALL, ranks=range(7))
    return tmp_path / "job"


def imported_by(*arguments):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    lines = afterrun(*arguments, env=environment).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_commands_import_only_what_they_need(job):
    assert not imported_by("--help") & {"prefect", "sqlalchemy", "numpy", "pydantic", "msgspec"}
    assert not imported_by("analyze", "-d", job) & {"prefect", "alembic", "pandas", "pyarrow"}


def test_json_and_exit_statuses(job):
    result = afterrun_json("analyze", "-d", job)
    assert (result["status"], result["run_id"]) == ("warning", 1)
    finding = next(it for it in result["findings"] if it["code"] == "missing-ranks")
    assert finding.keys() >= {"code", "severity", "message", "subject", "cost_ms"}
    assert finding["subject"]["ranks"] == [7]
    afterrun("analyze", "-d", job, "--fail-on", "warning", "--log-level", "INFO", status=1)
    next(job.glob(f"*/{OUTPUT}/communication.json")).write_text("{")
    assert afterrun_json("analyze", "-d", job, status=1)["status"] == "failed"


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["analyze"], "--profiling_path"),
        (["analyse", "-d", "."], "analyze"),
        (["analyze", "-d", "nowhere"], "is not a folder"),
        (["analyze", "-d", "."], "Looked at any depth for"),
        (["analyze", "-d", ".", "-m", "slow_rank"], "names slow ranks"),
        (["analyze", "-d", ".", "-m", "cluster_time_compare_summary"], "afterrun compare"),
        (["analyze", "-d", ".", "--rank_list", "0,x"], "0,1,8-15"),
        (["analyze", "-d", ".", "--export_type", "notebook"], "afterrun.api.view"),
        (["run", "."], "Nothing to analyse"),
        (["verify", "--part-graph-dir", "."], "config"),
        (["convert", "--src_dir", ".", "--dst_dir", "out"], "cluster_profiler"),
        (["query", "SELECT 1"], "There is no store"),
        (["prune"], "--older-than-days"),
    ],
)
def test_a_wrong_call_is_status_2_with_a_way_out(tmp_path, arguments, hint):
    done = afterrun(*arguments, "--json", status=2, cwd=tmp_path)
    assert hint in done.stderr
    assert hint in json.loads(done.stdout)["error"]


def test_msprof_analyzes_flags_work_as_spelled_and_the_input_is_untouched(job, tmp_path):
    before = sorted(job.rglob("*"))
    assert "afterrun export --run 1 -o OUT" in afterrun("analyze", "-d", job).stdout
    flags = [
        "--mode",
        "all",
        "--rank_list",
        "0,2-3",
        "--step_id",
        10,
        "--export_type",
        "db",
        "--force",
    ]
    afterrun("analyze", "--profiling_path", job, "--output_path", tmp_path / "out", *flags)
    written = tmp_path / "out/cluster_analysis_output/cluster_analysis.db"
    assert column(written, "SELECT DISTINCT rank_id FROM ClusterCommunicationTime") == [0, 2, 3]
    afterrun("export", "--run", 1, "-o", tmp_path / "first")
    assert len(list((tmp_path / "first/cluster_analysis_output").iterdir())) == 4
    assert sorted(job.rglob("*")) == before


def test_ranks_shows_each_capture_with_its_reason(job):
    assert afterrun("ranks", "-d", job).stdout.count("the only one") == 7
    assert [it["rank"] for it in afterrun_json("ranks", "-d", job)["captures"]] == list(range(7))


def test_names_from_files_stay_text(job):
    name = "=1+1 [bold]x[/] \x1b[2J"
    assert "=1+1 [bold]x[/] \\x1b[2J" in afterrun("analyze", "-d", job, "--job", name).stdout
    query = "SELECT job, -1 AS number FROM runs"
    assert "[bold]x[/] \\x1b" in afterrun("query", query).stdout
    as_csv = afterrun("query", query, "--format", "csv").stdout
    assert list(csv.reader(as_csv.splitlines())) == [["job", "number"], [f"'{name}", "-1"]]
    assert afterrun_json("query", query)["rows"] == [{"job": name, "number": -1}]


def test_parquet_files_and_data_frames_hold_the_views(job, store, tmp_path):
    run = api.analyze(job, store=store, workers=1)
    afterrun("export", "--format", "parquet", "-o", tmp_path / "out", "--store", store)
    for view in schema.views():
        frame = api.view(view.name, run.run_id, store=store)
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / f"out/{view.name}.parquet"), frame)
        assert [len(frame)] == column(store, f"SELECT count(*) FROM {view.name}")
    total_ms = api.query("SELECT sum(elapse_ms) AS ms FROM comm_ops", store=store).ms[0]
    assert api.view("comm_ops", store=store).elapse_ms.sum() == pytest.approx(total_ms)
    with pytest.raises(api.AfterrunError, match="The views are: runs"):
        api.view("ops", store=store)


def test_verify_from_the_command_and_from_python(tmp_path, store):
    graph = copy_demo_graph(tmp_path / "graph")
    result = afterrun_json(
        "verify", "--part-graph-dir", graph / "partitions", "--store", store, status=1
    )
    assert [finding["subject"]["partition"] for finding in result["findings"]] == [2]
    assert api.verify(graph / "partitions", store=store).run_id == result["run_id"]


def test_a_secret_in_the_environment_goes_nowhere(store):
    environment = os.environ | {"HCCL_BUFFSIZE": "0", "API_TOKEN": "hunter2-secret"}
    done = afterrun(
        "check-env", "--store", store, "--log-level", "debug", status=1, env=environment
    )
    assert "HCCL_BUFFSIZE" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr + store.read_bytes().decode("latin-1")


def test_long_work_shows_a_bar_on_a_terminal_only():
    program = (
        "import time; from afterrun.core.progress import tracked;"
        "print(sum(time.sleep(0.3) or n for n in tracked(range(4), 'Reading ranks', 4)))"
    )
    command = [sys.executable, "-c", program]
    piped = subprocess.run(command, capture_output=True, text=True)
    assert (piped.stdout, piped.stderr) == ("6\n", "")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    shown = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment)
    assert shown.stdout == b"6\n"
    assert b"Reading ranks" in os.read(screen, 10_000)

"""The commands that bring their own Prefect server."""

import os
import signal
import stat
import subprocess
from contextlib import suppress
from dataclasses import replace

import httpx
import psutil
import pytest
import yaml

from afterrun.simulate.ascend import write_job
from tests.flows.servers import Server, without_prefect_settings
from tests.support import (
    AFTERRUN,
    PROJECT,
    SMALL,
    afterrun,
    afterrun_json,
    column,
    free_port,
    is_alive,
    running,
    wait_for,
)


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "tmp").mkdir()
    ours = {"PREFECT_HOME": str(tmp_path / "prefect"), "TMPDIR": str(tmp_path / "tmp")}
    return without_prefect_settings() | ours


def as_on_a_terminal():
    """A test run in the background ignores Ctrl-C, and its children would too."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def listening(process):
    sockets = []
    for child in process.children():
        with suppress(psutil.NoSuchProcess):  # workers and flow runs come and go
            sockets += child.net_connections()
    return [it.laddr for it in sockets if it.status == psutil.CONN_LISTEN]


def test_the_demo_finds_what_it_planted_in_a_store_of_its_own(environment, tmp_path):
    environment["AFTERRUN_HOME"] = str(tmp_path / "home")
    result = afterrun_json("demo", env=environment)
    codes = {finding["code"] for finding in result["findings"]}
    assert codes == {"slow-rank", "slow-link", "regression", "wrong-edge-ends"}
    assert [path.name for path in (tmp_path / "home").iterdir()] == ["demo"]


def test_run_is_quiet_and_needs_no_route_through_a_proxy(environment, tmp_path, store):
    write_job(tmp_path / "job", SMALL)
    environment["http_proxy"] = f"http://127.0.0.1:{free_port()}"
    done = afterrun(
        "run", tmp_path / "job", "-o", tmp_path / "out", "--store", store, env=environment
    )
    assert done.stderr == ""
    assert column(store, "SELECT status FROM runs") == ["ok"]
    assert (tmp_path / "out/cluster_analysis_output/cluster_communication.json").exists()
    assert store.with_name("results-reports").joinpath("run-1.html").exists()
    assert not list((tmp_path / "tmp").iterdir())


def test_the_temporary_server_wants_a_password_and_ctrl_c_leaves_nothing(
    environment, tmp_path, store
):
    write_job(tmp_path / "job", replace(SMALL, dp=8, layers=200))
    command = [AFTERRUN, "run", tmp_path / "job", "--store", store]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with psutil.Popen(command, env=environment, preexec_fn=as_on_a_terminal, **options) as process:
        (address,) = wait_for(lambda: listening(process), "the server")
        answer = httpx.post(
            f"http://{address.ip}:{address.port}/api/flows/filter", timeout=120, trust_env=False
        )
        wait_for(lambda: list(store.parent.glob("*-work/*/*/shard*")), "the workers")
        family = process.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        _, printed = process.communicate(timeout=30)
    assert (address.ip, answer.status_code) == ("127.0.0.1", 401)
    assert (process.returncode, printed.count("\n")) == (130, 1), printed
    wait_for(lambda: not any(map(is_alive, family)), "every process to end", 5)
    assert not list((tmp_path / "tmp").iterdir())
    assert not list(store.with_name("results-work").iterdir())


def test_a_server_that_is_not_there_is_named(environment, tmp_path):
    write_job(tmp_path / "job", SMALL)
    environment["PREFECT_API_URL"] = f"http://127.0.0.1:{free_port()}/api"
    assert (
        "unset PREFECT_API_URL"
        in afterrun("run", tmp_path / "job", status=2, env=environment).stderr
    )


def test_serve_guards_its_server_and_keeps_its_schedule(environment, tmp_path, store):
    write_job(tmp_path / "jobs/one", SMALL)
    environment |= {"AFTERRUN_HOME": str(tmp_path / "home"), "PREFECT_RUNNER_POLL_FREQUENCY": "2"}
    port, log, secret = free_port(), tmp_path / "log", tmp_path / "home/server-password"
    options = ("--port", port, "--cron", "* * * * * */20", "--quiet-minutes", 0, "--store", store)
    with running(
        "afterrun",
        "serve",
        tmp_path / "jobs",
        *options,
        log=log,
        env=environment,
        preexec_fn=as_on_a_terminal,
    ) as process:
        wait_for(lambda: "password is in" in log.read_text(), "the server", 240)
        server = Server(f"http://127.0.0.1:{port}", secret.read_text().strip())
        assert stat.S_IMODE(secret.stat().st_mode) == 0o600
        assert server.password not in log.read_text()
        assert [address.ip for address in listening(process)] == ["127.0.0.1"]
        with httpx.Client(base_url=server.url, trust_env=False, follow_redirects=True) as stranger:
            assert stranger.post("/api/flows/filter").status_code == 401
            assert "<html" in stranger.get("/").text
            answer = stranger.get("/api/health", headers={"Origin": "http://elsewhere.example"})
            assert "access-control-allow-origin" not in answer.headers
        wait_for(store.with_name("results-reports").joinpath("index.html").exists, "a night", 240)
        declared = yaml.safe_load((PROJECT / "deployments/prefect.yaml").read_text())["deployments"]
        served = {it["entrypoint"] for it in server.find("deployments")}
        assert served == {it["entrypoint"].replace(":", ".") for it in declared}
        family = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        wait_for(lambda: not any(map(is_alive, [process, *family])), "every process to end", 90)
    assert column(store, "SELECT job FROM runs") == ["one"]

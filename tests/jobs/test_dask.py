"""The same units on a real Dask scheduler with two worker processes."""

import os
import shlex
import threading
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from afterrun.core import workers
from afterrun.core.errors import AfterrunError
from afterrun.core.pool import Lost, open_pool
from afterrun.simulate.ascend import write_job
from tests.core.test_pool import square
from tests.support import (
    PROJECT,
    SMALL,
    afterrun,
    afterrun_json,
    copy_demo_graph,
    free_port,
    load_profiles,
    running,
    wait_for,
)

distributed = pytest.importorskip("distributed")


class Cluster(NamedTuple):
    address: str
    client: object


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    logs, port = tmp_path_factory.mktemp("dask"), free_port()
    address, quiet = (
        f"tcp://127.0.0.1:{port}",
        ("--dashboard-address", "127.0.0.1:0", "--no-dashboard"),
    )
    environment = os.environ | {"PYTHONPATH": str(PROJECT)}
    options = {
        "env": environment | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"},
        "cwd": logs,
    }
    worker = ("worker", address, "--nworkers", 2, "--nthreads", 1, "--host", "127.0.0.1", *quiet)
    with (
        running(
            "dask",
            "scheduler",
            "--host",
            "127.0.0.1",
            "--port",
            port,
            *quiet,
            log=logs / "s",
            **options,
        ),
        running("dask", *worker, log=logs / "w", **options),
        distributed.Client(address, timeout=60, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=60)
        yield Cluster(address, client)


def test_results_equal_the_local_ones_also_when_a_worker_is_killed(cluster, tmp_path, load, store):
    write_job(tmp_path, replace(SMALL, dp=8, layers=40, slow_ranks={5: 1.4}))
    victim = min(cluster.client.run(os.getpid).values())

    def kill_while_busy():
        wait_for(lambda: sum(map(len, cluster.client.processing().values())) > 2, "work")
        os.kill(victim, 9)

    with open_pool(dask_address=cluster.address, shared_paths=(tmp_path,)) as pool:
        killer = threading.Thread(target=kill_while_busy, daemon=True)
        killer.start()
        remote = load_profiles(tmp_path, pool, store)
        killer.join(1)
    assert not killer.is_alive()
    local = load(tmp_path)
    assert remote.run.findings == local.run.findings != ()
    for view in ("comm_ops", "comm_bandwidth", "links", "step_times"):
        assert remote.rows(f"SELECT * FROM {view}") == local.rows(f"SELECT * FROM {view}")


def test_partitions_are_verified_on_the_workers(cluster, tmp_path):
    command = (
        "verify",
        "--part-graph-dir",
        copy_demo_graph(tmp_path / "g") / "partitions",
        "--force",
    )
    assert afterrun_json(*command, "--dask", cluster.address, status=1) == afterrun_json(
        *command, status=1
    )


def test_a_worker_that_cannot_see_the_files_says_so(cluster, tmp_path):
    with (
        open_pool(dask_address=cluster.address, shared_paths=(tmp_path / "unmounted",)) as pool,
        pytest.raises(AfterrunError, match=r"cannot see .*unmounted"),
    ):
        pool.run(square, 2)


def test_a_worker_with_another_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(workers, "__version__", "99.0")
    with (
        pytest.raises(AfterrunError, match=r"and this is 99\.0"),
        open_pool(dask_address=cluster.address),
    ):
        pass


def test_a_unit_that_kills_every_worker_fails_alone(cluster):
    with open_pool(dask_address=cluster.address) as pool:
        assert pool.map(square, [1, -1, 2, 3], "") == [
            1,
            Lost("every worker that tried it died"),
            4,
            9,
        ]


def test_the_slurm_set_up_runs_units_over_tls(tmp_path):
    """Without Slurm: the job script that it would submit is run here."""
    options = (
        "--dry-run",
        "--host",
        "127.0.0.1",
        "--port",
        free_port(),
        "--cores",
        1,
        "--memory",
        "2GB",
    )
    log = tmp_path / "log"
    with running("python", PROJECT / "deployments/slurm.py", *options, log=log, cwd=tmp_path):
        wait_for(lambda: "--dask" in log.read_text(), "the scheduler")
        lines = log.read_text().splitlines()
        assert "#SBATCH -J afterrun" in lines
        worker = shlex.split(next(line for line in lines if "dask_worker" in line))[1:]
        address = next(line for line in lines if "--dask" in line).split()[-1]
        exports = Path(shlex.split(next(it for it in lines if it.startswith(". ")))[1]).read_text()
        keys = dict(shlex.split(line)[1].split("=") for line in exports.splitlines())
        write_job(tmp_path / "job", SMALL)
        command = ("analyze", "-d", tmp_path / "job", "--dask", address)
        local = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")
        with running("python", *worker, *local, log=tmp_path / "worker", cwd=tmp_path):
            assert afterrun_json(*command, env=os.environ | keys)["status"] == "ok"
            assert "Cannot reach Dask" in afterrun(*command, status=2).stderr

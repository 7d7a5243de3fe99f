"""What Prefect adds: `run` with and without a server, and a night on which nothing changed."""

import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

from afterrun.flows import server_process
from afterrun.flows.connection import require_reachable
from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario
from benchmarks.measure import AFTERRUN, Figure, made_once, measure, measure_in_turns, remover
from benchmarks.profiles import STANDARD, analysis, captures

NIGHT_JOB = Scenario(tp=8, dp=4, pp=2, steps=2, microbatches=2, layers=2)


@contextmanager
def running_server(home: Path) -> Iterator[None]:
    """A whole Prefect server, with its services, that commands started meanwhile will use."""
    home.mkdir(exist_ok=True)
    password = f"admin:{secrets.token_urlsafe()}"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        settings = {
            "PREFECT_HOME": str(home),
            "PREFECT_API_URL": url,
            "PREFECT_API_AUTH_STRING": password,
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_SERVER_UI_ENABLED": "false",
        }
        with mock.patch.dict(os.environ, settings), server_process.start(listener, os.environ):
            require_reachable(url, "", timeout_s=300)
            yield


def figures(work: Path) -> list[Figure]:
    folder = captures(work, STANDARD)
    run = [AFTERRUN, "run", folder, "--store", work / "out/store.db"]
    alone = measure(run, before=remover(work / "out"), repeats=3)
    with running_server(work / "prefect"):
        served, plain = measure_in_turns(
            [run, analysis(work, folder)], before=remover(work / "out")
        )
        night = [
            AFTERRUN,
            "nightly",
            made_once(work / "night", _write_jobs),
            "--quiet-minutes",
            "0",
        ]
        night += ["--store", work / "night-store/store.db"]
        shutil.rmtree(work / "night-store", ignore_errors=True)
        started = time.perf_counter()
        subprocess.run(night, check=True, stdout=subprocess.DEVNULL)
        first_s = time.perf_counter() - started
        unchanged = measure(night)
    added_s = served.wall_s - plain.wall_s
    return [
        Figure(
            "`run` on a running server, the 64 ranks of text",
            str(served),
            f"`analyze`: {plain}",
            f"{added_s:.1f} s more",
            "3 s more",
            added_s <= 3,
        ),
        Figure("`run` on a temporary server, the same", str(alone)),
        Figure("`nightly`, 100 new jobs of 64 ranks, 30 operators", f"{first_s:.0f} s"),
        Figure(
            "`nightly`, the same unchanged",
            str(unchanged),
            target="under 5 s",
            is_met=unchanged.wall_s < 5,
        ),
    ]


def _write_jobs(root: Path) -> None:
    for number in range(100):
        write_job(root / f"job{number:03d}", replace(NIGHT_JOB, seed=number))

"""Running the product, and looking at what it stored."""

import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from afterrun import simulate
from afterrun.jobs.commands import read_profiles
from afterrun.jobs.job import open_job
from afterrun.jobs.one_stage import profiles_only
from afterrun.jobs.record import record
from afterrun.jobs.resources import Resources
from afterrun.jobs.work import Work
from afterrun.profiles.inputs import Selection
from afterrun.simulate.scenario import Scenario
from afterrun.store.runs import Run

PROJECT = Path(__file__).parent.parent
AFTERRUN = Path(sys.executable).with_name("afterrun")
OUTPUT = "ASCEND_PROFILER_OUTPUT"

SMALL = Scenario(tp=2, dp=2, pp=2, steps=2, microbatches=2, layers=2, devices_per_host=4)


def afterrun(*arguments, status=0, **options):
    """The installed command, which must end with `status` and show no traceback."""
    command = [AFTERRUN, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def afterrun_json(*arguments, **options):
    return json.loads(afterrun(*arguments, "--json", **options).stdout)


def rows(store, sql, *parameters):
    with closing(sqlite3.connect(store, timeout=60)) as database:
        return database.execute(sql, parameters).fetchall()


def column(store, sql, *parameters):
    return [value for (value,) in rows(store, sql, *parameters)]


def edit_database(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def wait_for(condition, what, timeout_s=120):
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


@dataclass(frozen=True)
class Loaded:
    store: Path
    run: Run

    def rows(self, sql, *parameters):
        return rows(self.store, sql, *parameters)

    def column(self, sql, *parameters):
        return column(self.store, sql, *parameters)

    def findings(self, code):
        return [finding for finding in self.run.findings if finding.code == code]

    @property
    def codes(self):
        return {finding.code for finding in self.run.findings}

    @property
    def read_ranks(self):
        return self.column("SELECT rank FROM ranks WHERE is_read AND run_id = ?", self.run.run_id)


def load_profiles(folder, pool, store, **selection):
    """`afterrun analyze`, on workers that are already running."""
    job = profiles_only(open_job(folder), Selection(**selection))
    with tempfile.TemporaryDirectory() as scratch:
        outcomes, _ = read_profiles(Work(job, Resources(store), pool, Path(scratch)))
        return Loaded(store, record(store, job, outcomes))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(*command, log, **options):
    """A program of our environment in the background, ended afterwards with all its children."""
    words = [AFTERRUN.with_name(command[0]), *map(str, command[1:])]
    with log.open("w") as file:
        process = psutil.Popen(words, stdout=file, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def copy_demo_graph(folder):
    """A small partitioned graph, with one wrong edge in partition 2."""
    return shutil.copytree(Path(simulate.__file__).with_name("demo_graph"), folder)

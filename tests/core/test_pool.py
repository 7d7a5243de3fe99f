import errno
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from afterrun.core.pool import Lost, open_pool
from tests.support import is_alive, wait_for


def square(number):
    if number < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.02)
    return number * number


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "done"


def fail(job):
    log, code = job
    with log.open("a") as file:
        file.write("x")
    raise OSError(code, os.strerror(code))


def test_a_unit_that_kills_every_worker_fails_alone():
    with open_pool(2) as pool:
        outcomes = pool.map(square, [1, 2, -1, 3, 4], "")
        assert outcomes == [1, 4, Lost("every worker that tried it died"), 9, 16]
        assert pool.run(square, 5) == 25


def test_a_killed_worker_costs_a_retry(tmp_path):
    with open_pool(2) as pool:
        assert pool.run(die_once, tmp_path / "died") == "done"


def test_only_passing_errors_are_tried_again(pool, tmp_path):
    assert isinstance(pool.run(fail, (tmp_path / "stale", errno.ESTALE)), Lost)
    with pytest.raises(PermissionError):
        pool.run(fail, (tmp_path / "denied", errno.EACCES))
    assert [(tmp_path / name).read_text() for name in ("stale", "denied")] == ["xxx", "x"]


def test_workers_end_with_a_killed_parent():
    program = (
        "import time; from afterrun.core.pool import Pool; Pool(2).map(time.sleep, [99, 99], '')"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        process = psutil.Process(parent.pid)
        workers = wait_for(lambda: len(it := process.children()) == 2 and it, "the workers")
        parent.kill()
    wait_for(lambda: not any(map(is_alive, workers)), "the workers to end", 20)
    assert not any(map(is_alive, workers))


def test_a_fault_of_ours_in_one_unit_does_not_stop_the_others(pool):
    first, second = pool.map(square, ["text", 3], "")
    assert ("TypeError" in first.cause, second) == (True, 9)

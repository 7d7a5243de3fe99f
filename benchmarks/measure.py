"""Wall time and memory of whole commands, and the figures that are made of them."""

import os
import shutil
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

AFTERRUN = Path(sys.executable).with_name("afterrun")

_SHORT_S = 10

Command = Sequence[str | Path | int]


@dataclass(frozen=True)
class Figure:
    """One row of the table in docs/benchmarks.md."""

    case: str
    ours: str
    other: str = ""
    result: str = ""
    target: str = ""
    is_met: bool | None = None


@dataclass(frozen=True)
class Cost:
    wall_s: float
    total_mb: float  # peak of the proportional set sizes, summed over all processes
    process_mb: float  # peak resident size of any one process, mapped files included
    worker_private_mb: float  # peak anonymous memory of any one child process

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.total_mb:,.0f} MB"


def measure(
    command: Command,
    *,
    before: Callable[[], object] = lambda: None,
    repeats: int = 5,
    statuses: tuple[int, ...] = (0,),
) -> Cost:
    return measure_in_turns([command], before=before, repeats=repeats, statuses=statuses)[0]


def measure_in_turns(
    commands: Sequence[Command],
    *,
    before: Callable[[], object] = lambda: None,
    repeats: int = 5,
    statuses: tuple[int, ...] = (0,),
) -> list[Cost]:
    """The median of `repeats` rounds, so that a drift in the machine's speed hits all alike.

    Memory comes from one more round, which also warms the caches.
    """

    def memory_mb(command: Command) -> tuple[float, float, float]:
        before()
        return _watch(_start(command), statuses)

    def time_s(command: Command) -> float:
        before()
        os.sync()  # or this run pays for writing out the last one's files
        started = time.perf_counter()
        _finish(_start(command), statuses)
        return time.perf_counter() - started

    def warm_time_s(command: Command) -> float:
        """A short command that follows a large one starts cold, so it gets another go."""
        first_s = time_s(command)
        return time_s(command) if len(commands) > 1 and first_s < _SHORT_S else first_s

    memories_mb = list(map(memory_mb, commands))
    rounds_s = [list(map(warm_time_s, commands)) for _ in range(repeats)]
    medians_s = map(statistics.median, zip(*rounds_s, strict=True))
    return [Cost(wall_s, *mb) for wall_s, mb in zip(medians_s, memories_mb, strict=True)]


def remover(*paths: Path) -> Callable[[], None]:
    """For `before`: start each run without these folders."""

    def remove() -> None:
        for path in paths:
            shutil.rmtree(path, ignore_errors=True)

    return remove


def made_once(folder: Path, make: Callable[[Path], object]) -> Path:
    """`folder`, filled by `make` unless an earlier benchmark run did so."""
    done = folder.with_name(f"{folder.name}.done")
    if not done.exists():
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        done.touch()
    return folder


def tool_environment(work: Path, name: str, requirement: str) -> Path:
    """The `bin` folder of an environment that holds one of the tools we compare with."""

    def install(folder: Path) -> None:
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", requirement], check=True)

    return made_once(work / name, install) / "bin"


def _start(command: Command) -> psutil.Popen:
    quiet = subprocess.DEVNULL
    return psutil.Popen([str(word) for word in command], stdout=quiet, stderr=quiet)


def _finish(process: psutil.Popen, statuses: tuple[int, ...]) -> None:
    process.communicate()
    if process.returncode not in statuses:
        raise subprocess.CalledProcessError(process.returncode, process.args)


def _watch(process: psutil.Popen, statuses: tuple[int, ...]) -> tuple[float, float, float]:
    total = one = private = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            sizes = [member.memory_full_info() for member in family]
            total = max(total, sum(size.pss for size in sizes))
            one = max(one, *(size.rss for size in sizes))
            private = max([private, *(size.rss - size.shared for size in sizes[1:])])
        time.sleep(0.005)
    _finish(process, statuses)
    return total / 1e6, one / 1e6, private / 1e6

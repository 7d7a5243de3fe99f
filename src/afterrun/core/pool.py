"""Running units of work so that a dying worker costs a retry and no more."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from afterrun.core.codes import WORKER_LOST
from afterrun.core.errors import AfterrunError, explained, is_passing
from afterrun.core.findings import Finding
from afterrun.core.progress import tracked
from afterrun.core.workers import DaskWorkers, LocalWorkers, WorkerDiedError, usable_cores

Unit = TypeVar("Unit")
Outcome = TypeVar("Outcome")

_RETRY_DELAYS_S = (0.1, 1.0)


@dataclass(frozen=True)
class Lost:
    """Stands for the outcome of a unit that could not be brought to an end."""

    cause: str

    def finding(self, what: str, **subject: Any) -> Finding:
        return WORKER_LOST(f"{what} was not finished: {self.cause}.", **subject)


class Pool:
    """Runs module-level functions on workers. Any number of threads may share one."""

    def __init__(self, workers: int, dask: DaskWorkers | None = None) -> None:
        self.workers = workers
        self._dask = dask
        self._executor: Executor | None = dask
        self._solo: Executor | None = None
        self._is_closed = False
        self._lock = threading.Lock()
        self._solo_lock = threading.Lock()
        self._places = threading.Semaphore(workers + 1)

    def run(self, function: Callable[[Unit], Outcome], unit: Unit) -> Outcome | Lost:
        # A death takes all that is queued with it, so nothing queues that could wait here.
        with nullcontext() if self._dask else self._places:
            return self._collect(self._submit(function, unit), function, unit)

    def map(
        self, function: Callable[[Unit], Outcome], units: Sequence[Unit], label: str
    ) -> list[Outcome | Lost]:
        """The outcomes, in the order of `units`."""
        return list(self.stream(function, units, label))

    def stream(
        self, function: Callable[[Unit], Outcome], units: Sequence[Unit], label: str
    ) -> Iterator[Outcome | Lost]:
        """As `map`, but it returns at once, so the caller can work while the units run."""
        futures = [self._submit(function, unit) for unit in units]

        def outcomes() -> Iterator[Outcome | Lost]:
            for index, unit in enumerate(units):
                yield self._collect(futures[index], function, unit)
                if _is_broken(futures[index]):  # the rest went down with it, and start afresh
                    for later in range(index + 1, len(units)):
                        if _is_broken(futures[later]):
                            futures[later] = self._submit(function, units[later])

        return tracked(outcomes(), label, len(units))

    def close(self) -> None:
        """End the workers now, whatever they are doing."""
        with self._lock:
            self._is_closed = True
        for executor in (self._executor, self._solo):
            if executor:
                executor.shutdown(cancel_futures=True)

    def _submit(self, function: Callable[[Unit], Outcome], unit: Unit) -> Future[Outcome]:
        with self._lock:
            self._require_open()
            try:
                self._executor = self._executor or LocalWorkers(self.workers)
                return self._executor.submit(function, unit)
            except BrokenExecutor:
                self._executor = LocalWorkers(self.workers)
                return self._executor.submit(function, unit)

    def _collect(
        self, future: Future[Outcome], function: Callable[[Unit], Outcome], unit: Unit
    ) -> Outcome | Lost:
        outcome = _outcome(future)
        for delay_s in _RETRY_DELAYS_S:
            if not isinstance(outcome, Lost):
                break
            time.sleep(delay_s)
            outcome = self._run_alone(function, unit)
        return outcome

    def _run_alone(self, function: Callable[[Unit], Outcome], unit: Unit) -> Outcome | Lost:
        """A death takes every unit near it, so suspects are retried one at a time."""
        with self._solo_lock:
            with self._lock:
                self._require_open()
                self._solo = self._dask or self._solo or LocalWorkers(1)
                future = self._solo.submit(function, unit)
            if _is_broken(future):
                self._solo = None
            return _outcome(future)

    def _require_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("the pool is closed")


def _is_broken(future: Future[Any]) -> bool:
    return isinstance(future.exception(), BrokenExecutor)


def _outcome(future: Future[Outcome]) -> Outcome | Lost:
    try:
        return future.result()
    except (BrokenExecutor, WorkerDiedError):
        return Lost("every worker that tried it died")
    except MemoryError:
        return Lost("its worker ran out of memory")
    except OSError as error:
        if not is_passing(error):
            raise
        return Lost(f"the file system kept failing ({error})")
    except AfterrunError:
        raise
    except Exception as error:  # a fault of ours that one unit's input brought out
        logging.getLogger(__name__).debug("A unit failed", exc_info=True)
        return Lost(explained(error).rstrip("."))


@contextmanager
def open_pool(
    workers: int = 0, dask_address: str = "", shared_paths: tuple[Path, ...] = ()
) -> Iterator[Pool]:
    """Local processes (0: one a core), or Dask workers that must see `shared_paths`."""
    dask = DaskWorkers(dask_address, shared_paths) if dask_address else None
    pool = Pool(dask.count if dask else workers or usable_cores(), dask)
    try:
        yield pool
    finally:
        pool.close()

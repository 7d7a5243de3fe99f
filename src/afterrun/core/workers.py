"""The two kinds of executor: processes on this machine, and Dask workers."""

import gc
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

from afterrun import __version__
from afterrun.core.errors import AfterrunError

_MAIN_MODULE_LOCK = threading.Lock()
_DASK_WAIT_SECONDS = 600  # a batch queue may take a while to start the first worker


class WorkerDiedError(Exception):
    """The process that held a unit is gone."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class LocalWorkers(ProcessPoolExecutor):
    """Processes that end with their parent, and at once when told to."""

    def __init__(self, count: int) -> None:
        # Forking saves each worker its imports, but is safe only while no other thread runs.
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        method = "fork" if can_fork and "torch" not in sys.modules else "spawn"
        super().__init__(count, multiprocessing.get_context(method), _start_worker)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Workers start here. They must not see Ctrl-C, which the parent answers for all.

        Nor must they see the main module, or a spawned one would import it: a user's script,
        which would run again, or Prefect's engine.
        """
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        with _MAIN_MODULE_LOCK:
            main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
            try:
                return super().submit(function, *args, **kwargs)
            finally:
                sys.modules["__main__"] = main
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if cancel_futures:
            for process in list((self._processes or {}).values()):
                process.kill()
        super().shutdown(wait, cancel_futures=cancel_futures)


def _start_worker() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.disable()  # units make millions of objects and no cycles; collecting doubles their time
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        multiprocessing.connection.wait([parent.sentinel])
        os._exit(1)


class DaskWorkers(Executor):
    """The workers of a Dask scheduler. They share our file system, and need no route to Prefect."""

    def __init__(self, address: str, shared_paths: tuple[Path, ...]) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise AfterrunError("Dask is not installed. Install afterrun's dask extra.") from None
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, TypeError, ValueError) as error:
            advice = "Check the address, that the scheduler runs, and any TLS keys."
            raise AfterrunError(f"Cannot reach Dask at {address}: {error}. {advice}") from error
        self._shared_paths = shared_paths
        try:
            self._check_workers()
        except BaseException:
            self._client.close()
            raise

    @property
    def count(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def _check_workers(self) -> None:
        def installed_version() -> str:  # nested, so that it travels whole to a bare worker
            try:
                return str(__import__("afterrun").__version__)
            except ImportError:
                return "not installed"

        # A cluster that grows on demand starts its first worker only once there is a task.
        try:
            self._client.submit(int, pure=False).result(timeout=_DASK_WAIT_SECONDS)
        except TimeoutError:
            raise AfterrunError("The Dask scheduler has no workers. Start some.") from None
        for worker, version in self._client.run(installed_version, on_error="ignore").items():
            _require_version(f"Dask worker {worker}", version, __version__)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        from distributed import KilledWorker

        outcome: Future[Any] = Future()
        remote = self._client.submit(
            _run_checked, __version__, self._shared_paths, function, args, pure=False
        )

        def deliver(done: Any) -> None:
            try:
                outcome.set_result(done.result())
            except KilledWorker:
                outcome.set_exception(WorkerDiedError())
            except BaseException as error:
                outcome.set_exception(error)

        remote.add_done_callback(deliver)
        return outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._client.close()


def _run_checked(
    version: str, paths: tuple[Path, ...], function: Callable[..., Any], args: tuple[Any, ...]
) -> Any:
    """Check with every unit, since workers can join at any time."""
    worker = f"The Dask worker on {os.uname().nodename}"
    _require_version(worker, __version__, version)
    for path in paths:
        if not path.exists():
            raise AfterrunError(f"{worker} cannot see {path}. Mount it there under the same path.")
    return function(*args)


def _require_version(worker: str, found: str, wanted: str) -> None:
    if found != wanted:
        advice = "Start the workers from the same environment."
        raise AfterrunError(f"{worker} has afterrun {found}, and this is {wanted}. {advice}")

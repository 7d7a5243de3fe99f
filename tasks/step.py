"""What all our tasks have in common."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import opaque

from afterrun.core.errors import is_passing

P = ParamSpec("P")
R = TypeVar("R")


def step(name: str, run_name: str | None = None) -> Callable[[Callable[P, R]], Task[P, R]]:
    """The store decides what is done again, so Prefect neither hashes inputs nor keeps results."""
    return task(
        name=name,
        task_run_name=run_name or name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=2,
        retry_delay_seconds=[2.0, 20.0],
        retry_condition_fn=_met_passing_error,
    )


def whole(value: R) -> R:
    """An argument that Prefect is not to walk through, which for a plan takes seconds."""
    return cast(R, opaque(value))


def after(result: object) -> list[Any]:
    """For `wait_for`: draws the arrow in the UI from the task that gave `result`."""
    return [whole(result)]


def _met_passing_error(_task: Any, _run: Any, state: Any) -> bool:
    return is_passing(state.data)

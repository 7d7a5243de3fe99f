"""afterrun from Python. docs/store.md has examples."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from afterrun.core.errors import AfterrunError
from afterrun.jobs import commands
from afterrun.jobs.resources import Resources
from afterrun.profiles.inputs import Selection, checked_mode
from afterrun.profiles.model import Mode
from afterrun.store.location import store_path

if TYPE_CHECKING:
    import pandas as pd

    from afterrun.store.runs import Run

__all__ = ["AfterrunError", "analyze", "query", "verify", "view"]

PathLike = str | Path

_PER_OPERATOR = ("comm_ops", "comm_bandwidth", "comm_packets")  # views that pruning empties


def analyze(
    folder: PathLike,
    *,
    store: PathLike | None = None,
    job: str = "",
    mode: Mode = "all",
    ranks: Iterable[int] = (),
    step: int | None = None,
    workers: int = 0,
) -> "Run":
    """Load the profiles in `folder` into the store and diagnose them, as `afterrun analyze`."""
    selection = Selection(checked_mode(mode), tuple(sorted(set(ranks))), step)
    return commands.analyze(Path(folder), Resources(store_path(store), workers), job, selection)


def verify(
    partitions: PathLike,
    *,
    dataset: PathLike | None = None,
    assignment: PathLike | None = None,
    store: PathLike | None = None,
    job: str = "",
    workers: int = 0,
) -> "Run":
    """Check DGL partitions, as `afterrun verify`."""
    others = [Path(path) if path else None for path in (dataset, assignment)]
    resources = Resources(store_path(store), workers)
    return commands.verify(Path(partitions), resources, others[0], others[1], job)


def view(name: str, run_id: int | None = None, *, store: PathLike | None = None) -> "pd.DataFrame":
    """One of the store's views: the rows of one run, or of all."""
    from afterrun.export.tables import arrow_table, view_named
    from afterrun.store import database, runs

    wanted = view_named(name)
    with database.reading(store_path(store)) as connection:
        if run_id is not None:
            runs.load_run(connection, run_id)
            if name in _PER_OPERATOR:
                runs.require_whole(connection, run_id)
        frame: pd.DataFrame = arrow_table(connection, wanted, run_id).to_pandas()
    return frame


def query(sql: str, *, store: PathLike | None = None) -> "pd.DataFrame":
    """The result of one SELECT over the store's views."""
    import pandas as pd

    from afterrun.store.query import query_rows

    with query_rows(store_path(store), sql) as (columns, rows):
        return pd.DataFrame(list(rows), columns=columns)

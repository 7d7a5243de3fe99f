"""The store's views as Arrow tables, for Parquet files and for pandas."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import Connection

from afterrun.core.errors import AfterrunError
from afterrun.core.scratch import published
from afterrun.store import bulk, database, runs, schema
from afterrun.store.tables.base import View

_BATCH_ROWS = 1 << 16
_ARROW_TYPES = {int: pa.int64(), bool: pa.bool_(), str: pa.string()}


def view_named(name: str) -> View:
    views = {view.name: view for view in schema.views()}
    if name not in views:
        raise AfterrunError(f"There is no view {name!r}. The views are: {', '.join(views)}.")
    return views[name]


def arrow_table(connection: Connection, view: View, run_id: int | None) -> Any:
    return pa.Table.from_batches(_batches(connection, view, run_id), _schema(view))


def write_parquet(store: Path, run_id: int, folder: Path) -> list[Path]:
    """A file for each view, with the run's rows."""
    paths = []
    with database.reading(store) as connection:
        runs.require_whole(connection, run_id)
        for view in schema.views():
            paths.append(folder.absolute() / f"{view.name}.parquet")
            with published(paths[-1]) as draft, pq.ParquetWriter(draft, _schema(view)) as file:
                for batch in _batches(connection, view, run_id):
                    file.write_batch(batch)
    return paths


def _schema(view: View) -> Any:
    columns = view.query.selected_columns
    return pa.schema((c.name, _ARROW_TYPES.get(c.type.python_type, pa.float64())) for c in columns)


def _batches(connection: Connection, view: View, run_id: int | None) -> Iterator[Any]:
    query, fields = view.query, _schema(view)
    if run_id is not None:
        query = query.where(query.selected_columns.run_id == run_id)
    rows = bulk.tuples(connection, query)
    while batch := list(islice(rows, _BATCH_ROWS)):
        arrays = [
            pa.array(values, pa.int8() if kind == pa.bool_() else kind).cast(kind)
            for values, kind in zip(zip(*batch, strict=True), fields.types, strict=True)
        ]
        yield pa.RecordBatch.from_arrays(arrays, schema=fields)

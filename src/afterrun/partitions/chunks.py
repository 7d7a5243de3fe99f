"""Reading one chunk of a dataset or an assignment, a block of rows at a time."""

import ast
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from afterrun.core.errors import reading
from afterrun.core.findings import counted
from afterrun.core.limits import MIB
from afterrun.core.text import decode
from afterrun.partitions.arrays import Array, blocks

_HEAD_BYTES = 64 * 1024
_BLOCK_BYTES = 4 * MIB
_PARQUET_ROWS = 1 << 14
_NUMBER = r'"?\d+(?:\.\d*(?:[eE][-+]?\d+)?)?"?'
_ROW = re.compile(rf"{_NUMBER}(?:(?P<separator>[ ,;\t|]) *{_NUMBER})?[ ,;\t|]*", re.ASCII)


def read_numpy(path: Path, share: int, share_count: int) -> Iterator[Array]:
    """One of `share_count` equal runs of rows."""
    with reading(path, EOFError, SyntaxError, TokenError, TypeError):
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        if not array.ndim or 0 in array.shape[1:] or array.dtype.kind not in "biuf":
            raise ValueError("it does not hold rows of numbers")
    start, end = (len(array) * i // share_count for i in (share, share + 1))
    row_bytes = array.itemsize * math.prod(array.shape[1:])
    for block in blocks(start, end, 1 + _BLOCK_BYTES // row_bytes):
        yield array[block].astype(array.dtype.newbyteorder("<"), copy=False)


def read_integer_text(path: Path, column_count: int, dtype: str) -> Iterator[Array]:
    """Lines of integers. The first such line sets the separator; lines above it are a heading."""
    import pyarrow as pa
    from pyarrow import csv

    with reading(path, pa.ArrowException), pa.OSFile(bytes(path)) as file:
        raw = file.read_at(_HEAD_BYTES, 0) if file.size() else b""
        lines = decode(raw).splitlines()
        if not "".join(lines).strip() and len(raw) < _HEAD_BYTES:
            return
        start, separator = _first_row(lines, column_count)
        names = [str(i) for i in range(max(column_count, lines[start].count(separator) + 1))]
        encoding = json.detect_encoding(raw).removesuffix("-sig")
        wanted = pa.from_numpy_dtype(np.dtype(dtype))
        written = pa.float64() if "." in lines[start] else wanted  # numpy.savetxt's default
        file.seek(0)
        for batch in csv.open_csv(
            file,
            csv.ReadOptions(
                use_threads=False, column_names=names, skip_rows=start, encoding=encoding
            ),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(column_types=dict.fromkeys(names, written), null_values=[""]),
        ):
            columns = [c if written == wanted else c.cast(wanted) for c in batch.columns]
            yield _filled_rows(columns, column_count)


def _first_row(lines: list[str], column_count: int) -> tuple[int, str]:
    """Where the numbers start, and what separates them."""
    for start, line in enumerate(lines):
        if row := _ROW.fullmatch(line):
            separator = row["separator"] or ","
            above = lines[start - 1].split(separator) if start else []
            if len(above) == column_count and any(map(str.isdigit, above)):
                raise ValueError(f"line {start} has a cell that is not a whole number")
            return start, separator
    raise ValueError(f"it does not start with lines of {counted(column_count, 'whole number')}")


def _filled_rows(columns: list[Any], column_count: int) -> Array:
    """Spreadsheets leave empty rows and columns. A row that is empty only in part is damage."""
    columns = [column for column in columns if column.null_count < len(column)]
    if any(column.null_count for column in columns):
        if not all(column.is_valid().equals(columns[0].is_valid()) for column in columns):
            raise ValueError("a line has an empty cell")
        columns = [column.drop_null() for column in columns]
    if not columns:
        return np.empty((0, column_count), int)
    if len(columns) != column_count:
        raise ValueError(f"its lines have {counted(len(columns), 'number')}, not {column_count}")
    return np.stack([_numbers(column) for column in columns]).T


def read_parquet(path: Path) -> Iterator[Array]:
    """One column per component, or one column of lists."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with (
        reading(path, pa.ArrowException, SyntaxError, TypeError),
        ParquetFile(pa.OSFile(bytes(path)), page_checksum_verification=True) as file,
    ):
        schema = file.schema_arrow
        names = [name for name in schema.names if not name.startswith("__index_level_")]
        # DGL evaluates this text. Only a literal is taken here.
        shape = (schema.metadata or {}).get(b"shape", b"")[:200].decode()
        row_shape = tuple(ast.literal_eval(shape))[1:] if shape else None
        for batch in file.iter_batches(_PARQUET_ROWS, columns=names, use_threads=False):
            block = np.column_stack([_components(column) for column in batch.columns])
            yield block if row_shape is None else block.reshape(len(block), *row_shape)


def _components(column: Any) -> Array:
    if not hasattr(column, "value_lengths"):
        return _numbers(column)
    lengths = _numbers(column.value_lengths())
    if lengths.min() != lengths.max():
        raise ValueError("its lists differ in length")
    return _components(column.flatten()).reshape(len(column), -1)


def _numbers(column: Any) -> Array:
    """As `to_numpy`, which would import pandas."""
    from pyarrow import types

    if types.is_boolean(column.type):
        column = column.cast("uint8")
    if column.null_count and types.is_floating(column.type):
        column = column.fill_null(math.nan)  # pandas writes NaN as null, and DGL reads it back
    if column.null_count or not (types.is_integer(column.type) or types.is_floating(column.type)):
        raise ValueError("it has a cell that is not a number")
    return np.from_dlpack(column)

"""Arrays in files: mapped for reading, and written to the scratch folder for other workers."""

import math
import mmap
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Rows handled at a time, so that temporary arrays stay in the processor's cache.
BLOCK_ROWS = 1 << 16
EXAMPLE_COUNT = 5


class Schema(NamedTuple):
    """What a feature looks like, whatever its length."""

    dtype: str
    row_shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.dtype} of shape ({', '.join(['n', *map(str, self.row_shape)])})"


def schema_of(array: Array) -> Schema:
    """DGL stores bool as uint8. A type that NumPy lacks is a record with one field of its name."""
    name = array.dtype.names[0] if array.dtype.names else array.dtype.name
    return Schema("uint8" if name == "bool" else name, array.shape[1:])


def mapped(path: Path) -> mmap.mmap:
    """A file's bytes. They are unmapped when the last array that views them is gone."""
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            raise ValueError("it is empty")
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@dataclass(frozen=True)
class Table:
    """An array in the scratch folder. One worker writes it, and then any number read it."""

    path: Path
    dtype: str
    shape: tuple[int, ...]

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def read(self) -> Array:
        if not self.size_bytes:
            return np.empty(self.shape, self.dtype)
        return np.frombuffer(mapped(self.path), self.dtype).reshape(self.shape)

    def create(self, fill: int) -> Array:
        """The table, to be written in place."""
        size = math.prod(self.shape)
        block = np.full(min(size, BLOCK_ROWS), fill, self.dtype)
        # Really written, so that a full disk is an error here and not a bus error later.
        with self.path.open("w+b") as file:
            file.writelines(block[: size - start].data for start in range(0, size, BLOCK_ROWS))
            file.flush()
            if not size:
                return block.reshape(self.shape)
            return np.frombuffer(mmap.mmap(file.fileno(), 0), self.dtype).reshape(self.shape)


def saved(path: Path, array: Array) -> Table:
    path.write_bytes(np.ascontiguousarray(array).data)
    return Table(path, array.dtype.str, array.shape)


def blocks(start: int, end: int, rows: int = BLOCK_ROWS) -> list[slice]:
    return [slice(first, min(first + rows, end)) for first in range(start, end, rows)]


def all_below(ids: Array, limit: int) -> bool:
    """Whether all of these integers are in `range(limit)`."""
    if ids.dtype.kind == "i":  # seen as unsigned, a negative id is a huge one: that saves a pass
        ids, limit = ids.view(f"u{ids.itemsize}"), min(limit, 1 << (8 * ids.itemsize - 1))
    return not ids.size or int(ids.max()) < limit


def picked(table: Array, ids: Array) -> Array:
    """`table[ids]` for ids that are known to be in range. This mode has NumPy's quickest loop."""
    return table.take(ids, axis=0, mode="wrap")


def repeated(ids: Array) -> Array:
    """The values that occur more than once."""
    if (ids[1:] > ids[:-1]).all():
        return ids[:0]
    ordered = np.sort(ids)
    return np.unique(ordered[1:][ordered[1:] == ordered[:-1]])


def examples(ids: Array, numbering: str = "original") -> str:
    """The first few ids, for a message that gives their number: `original ids 4, 7`."""
    shown = [*map(str, ids[:EXAMPLE_COUNT]), *["..."] * (len(ids) > EXAMPLE_COUNT)]
    return f"{numbering} id{'s' * (len(ids) > 1)} {', '.join(shown)}"

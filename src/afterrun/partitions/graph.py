"""A partition's graph as it is stored, whichever kind of file it came from."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from afterrun.partitions.arrays import Array, all_below
from afterrun.partitions.config import Noun

Form = Literal["COO", "CSR", "CSC"]


class MalformedGraphError(Exception):
    """The file parses, but its arrays do not make a graph."""


class Matrix(NamedTuple):
    """Sources and destinations, or a pointer and an index. No `edge_rows` means 0, 1, 2..."""

    form: Form
    first: Array
    second: Array
    edge_rows: Array


@dataclass(frozen=True)
class StoredGraph:
    """The arrays are views of the file, and none of their values has been looked at yet."""

    node_count: int
    matrices: tuple[Matrix, ...]
    fields: dict[Noun, dict[str, Array]]
    is_graphbolt: bool = False

    @property
    def edge_count(self) -> int:
        return self.matrices[0].second.size


def edge_ends(matrix: Matrix, node_count: int) -> tuple[Array, Array]:
    """Each edge's source and destination as rows of the node fields, in the edge fields' order."""
    form, *arrays = matrix
    if any(array.ndim != 1 or array.dtype.kind != "i" for array in arrays):
        raise MalformedGraphError(f"its {form} arrays are not lists of integers")
    # Copies, since DGL's files are not aligned and NumPy would copy at each use as an index.
    first, second, edge_rows = (array.astype(np.int64) for array in arrays)
    count = len(second)
    if form != "COO":
        is_pointer = len(first) == node_count + 1 and all_below(first, count + 1)
        if not is_pointer or first[0] or first[-1] != count or (np.diff(first) < 0).any():
            raise MalformedGraphError(f"its {form} pointer does not divide the edges among nodes")
        first = np.repeat(np.arange(node_count), np.diff(first))
    if len(first) != count or not (all_below(first, node_count) and all_below(second, node_count)):
        raise MalformedGraphError(f"its {form} edges end at nodes that it does not have")
    if len(edge_rows):
        order = np.full(count, -1)
        if len(edge_rows) == count and all_below(edge_rows, count):
            order[edge_rows] = np.arange(count)
        if not count or order.min() < 0:
            raise MalformedGraphError(f"its {form} edge numbers do not name each edge once")
        first, second = first[order], second[order]
    return (second, first) if form == "CSC" else (first, second)

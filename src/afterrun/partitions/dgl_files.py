"""Reading DGL's binary files. Each length is checked against the file, and nothing is copied.

DGL's own loaders trust the lengths in a file, so a truncated one crashes them or loads as noise.
"""

import math
import struct
from pathlib import Path
from typing import Any

import numpy as np

from afterrun.core.errors import reading
from afterrun.partitions.arrays import Array, mapped
from afterrun.partitions.config import NOUNS
from afterrun.partitions.graph import Form, Matrix, StoredGraph

_MAGIC = {
    "a tensor file": 0xDD5A9FBE3FA2443F,
    "a graph file": 0xDD2E4FF046B4A13F,
    "an array": 0xDD5E40F096B4A13F,
    "a graph": 0xDD589FBE35224ABF,
    "a type graph": 0xDD3C5FFE20046ABF,
    "a relation": 0xDD2E60F0F6B4A127,
    "a COO matrix": 0xDD61FFD305DFF127,
    "a compressed matrix": 0xDD6CD31205DFF127,
}
_FORM_BITS: dict[Form, int] = {"COO": 1, "CSR": 2, "CSC": 4}
_DTYPES: dict[tuple[int, int], np.dtype[Any]] = {
    **{(0, 8 * size): np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{(1, 8 * size): np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{(2, 8 * size): np.dtype(f"<f{size}") for size in (2, 4, 8)},
    (4, 16): np.dtype([("bfloat16", "<u2")]),
}
_HEADER_BYTES = 4096
_INDEX_BYTES = 16  # the list of graph offsets that ends a file with one graph
_MAX_DIMENSIONS = 32
_MAX_NAME_BYTES = 4096


class _Cursor:
    def __init__(self, path: Path) -> None:
        self._bytes = mapped(path)
        self.offset = 0

    def skip(self, size: int) -> int:
        """Pass `size` bytes, and tell where they start."""
        start, self.offset = self.offset, self.offset + size
        if self.offset > len(self._bytes):
            raise ValueError(
                f"it is cut short or damaged: it has {len(self._bytes):,} bytes,"
                f" and its content needs at least {self.offset:,}"
            )
        return start

    def numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack_from(layout, self._bytes, self.skip(struct.calcsize(layout)))

    def count(self) -> int:
        return self.numbers("<Q")[0]

    def require(self, holds: bool, what: str) -> None:
        if not holds:
            raise ValueError(
                f"it is damaged, or not DGL's: expected {what} by byte {self.offset:,}"
            )

    def magic(self, what: str) -> None:
        self.require(self.count() == _MAGIC[what], f"the mark of {what}")

    def name(self) -> str:
        size = self.count()
        self.require(size <= _MAX_NAME_BYTES, "a name")
        return self._bytes[self.skip(size) : self.offset].decode()

    def array(self) -> Array:
        self.magic("an array")
        device, rank, kind, bits, lanes = self.numbers("<8xI4xIBBH")
        self.require(device == 1 and rank <= _MAX_DIMENSIONS, "an array's header")
        self.require(lanes == 1 and (kind, bits) in _DTYPES, "a known element type")
        *shape, size = self.numbers(f"<{rank + 1}Q")
        self.require(math.prod(shape) * bits == size * 8, "a byte count that fits the shape")
        return np.ndarray(shape, _DTYPES[kind, bits], self._bytes, self.skip(size))

    def named_arrays(self) -> dict[str, Array]:
        count = self.count()
        arrays = {self.name(): self.array() for _ in range(count)}
        self.require(len(arrays) == count, "names that differ")
        return arrays

    def matrix(self, form: Form) -> tuple[Matrix, tuple[int, ...]]:
        self.magic("a COO matrix" if form == "COO" else "a compressed matrix")
        shape = self.numbers("<2Q")
        matrix = Matrix(form, self.array(), self.array(), self.array())
        self.require(max(self.numbers("<2B" if form == "COO" else "<B")) <= 1, "a matrix's flags")
        return matrix, shape

    def type_graph(self) -> None:
        self.magic("a type graph")
        matrix, shape = self.matrix("CSR")
        is_loop = [array.size <= 2 and array.tolist() for array in matrix[1:]] == [[0, 1], [0], [0]]
        self.require(shape == (1, 1) and is_loop, "one node type and one edge type")

    def end(self) -> None:
        self.require(self.offset == len(self._bytes), "the end of the file")


def read_tensors(path: Path) -> dict[str, Array]:
    """What `dgl.data.utils.save_tensors` wrote."""
    with reading(path):
        cursor = _Cursor(path)
        cursor.magic("a tensor file")
        count = cursor.count()
        arrays = cursor.named_arrays()
        cursor.require(count == len(arrays), "as many arrays as the header counts")
        cursor.end()
        return arrays


def read_graph(path: Path) -> StoredGraph:
    """What `dgl.save_graphs` wrote of one homogeneous graph."""
    with reading(path):
        cursor = _Cursor(path)
        cursor.magic("a graph file")
        cursor.require(cursor.numbers("<3Q") == (2, 2, 1), "format version 2, with one graph")
        cursor.skip(_HEADER_BYTES - cursor.offset)
        start = cursor.count()
        cursor.named_arrays()  # labels
        cursor.require(cursor.offset == start, "the graph")
        graph = _graph(cursor)
        for _ in NOUNS:
            cursor.require(cursor.count() == 1, "one type name")
            cursor.name()
        cursor.require(cursor.numbers("<4Q") == (_INDEX_BYTES, 1, start, _INDEX_BYTES), "the index")
        cursor.end()
        return graph


def _graph(cursor: _Cursor) -> StoredGraph:
    cursor.magic("a graph")
    cursor.type_graph()
    cursor.require(cursor.count() == 1, "one relation")
    cursor.magic("a relation")
    stored, _allowed = cursor.numbers("<I4xI4x")
    cursor.require(0 < stored <= sum(_FORM_BITS.values()), "COO, CSR or CSC")
    matrices, sizes = [], set[int]()
    for form, bit in _FORM_BITS.items():
        if stored & bit:
            cursor.type_graph()
            matrix, shape = cursor.matrix(form)
            matrices.append(matrix)
            sizes.update(shape)
    type_count, node_count = cursor.numbers("<2Q")
    cursor.require(type_count == 1 and sizes == {node_count}, "the matrices' node count")
    fields = {}
    for noun in NOUNS:
        cursor.require(cursor.count() == 1, f"one set of {noun} fields")
        fields[noun] = cursor.named_arrays()
    return StoredGraph(node_count, tuple(matrices), fields)

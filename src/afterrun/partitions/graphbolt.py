"""Getting the arrays out of a GraphBolt graph, which is a pickle in a zip file.

Nothing is unpickled. `pickletools` splits the pickle into instructions, and the few that build
plain values are followed here. A call or an import is noted as data, and never made.
"""

import pickletools
import struct
import zipfile
import zlib
from dataclasses import dataclass
from mmap import mmap
from pathlib import Path
from typing import Any

import numpy as np

from afterrun.core.errors import reading
from afterrun.core.limits import MIB
from afterrun.partitions.arrays import Array, mapped
from afterrun.partitions.graph import Matrix, StoredGraph

_MAX_PICKLE_BYTES = 16 * MIB  # it holds names and shapes; the arrays lie beside it
_LITERALS = {"BINUNICODE", "BININT", "BININT1", "BININT2", "LONG1"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_STORAGES = {"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "u1"}
_DTYPES = {f"torch {name}Storage": dtype for name, dtype in _STORAGES.items()}
_TENSOR = "torch._utils _rebuild_tensor_v2"
_KNOWN_NAMES = {
    "dgl.graphbolt.impl.fused_csc_sampling_graph FusedCSCSamplingGraph",
    "torch ScriptObject",
    "collections OrderedDict",
    _TENSOR,
    *(f"torch {name}Storage" for name in (*_STORAGES, "Half", "BFloat16", "Float", "Double")),
}
_RESERVED = ("_ID", "_TYPE", "inner_node", "inner_edge", "part_id")


class UnknownPickleError(Exception):
    """The file may be sound, but only running it would tell."""


@dataclass(eq=False, repr=False)
class _Call:
    name: Any
    arguments: Any
    state: Any = None


def read_graphbolt(path: Path) -> StoredGraph:
    damage = (zipfile.BadZipFile, struct.error, LookupError, TypeError, AttributeError)
    with reading(path, *damage, NotImplementedError), zipfile.ZipFile(path) as file:
        archive = _Archive(mapped(path), {i.filename.partition("/")[2]: i for i in file.filelist})
        program = archive.member("data.pkl")
        if len(program) > _MAX_PICKLE_BYTES:
            raise UnknownPickleError("its pickle is far larger than a graph's")
        match _plain_value(bytes(program)):
            case _Call(state={"_c_csc_graph": _Call(state=(dict(state), _))}):
                return _graph(state, archive)
        raise UnknownPickleError("it is not laid out like a FusedCSCSamplingGraph")


@dataclass(frozen=True)
class _Archive:
    content: mmap
    members: dict[str, zipfile.ZipInfo]

    def member(self, name: str) -> memoryview:
        if not (info := self.members.get(name)):
            raise ValueError(f"it has no member {name}")
        if info.compress_type != zipfile.ZIP_STORED:
            raise UnknownPickleError("it was compressed after torch wrote it")
        sizes = struct.unpack_from("<26xHH", self.content, info.header_offset)
        start = info.header_offset + 30 + sum(sizes)
        data = memoryview(self.content)[start : start + info.file_size]
        # torch can be told to leave the checksums out.
        if len(data) != info.file_size or info.CRC not in (0, zlib.crc32(data)):
            raise ValueError(f"its member {name} fails its checksum")
        return data

    def tensor(self, value: Any) -> Array:
        match value:
            case _Call(
                name, ((_, str(storage), str(key), *_), int(start), (int(size),), (int(step),), *_)
            ) if name == _TENSOR and storage in _DTYPES and (step == 1 or size <= 1):
                stored = np.frombuffer(self.member(f"data/{key}"), _DTYPES[storage])
                if not 0 <= start <= start + size <= len(stored):
                    raise ValueError(f"its member data/{key} is too short")
                return stored[start : start + size]
        raise UnknownPickleError("one of its arrays is not a plain list of integers")


def _graph(state: dict[str, Any], archive: _Archive) -> StoredGraph:
    def fields(group: str) -> dict[str, Array]:
        found = state.get(group, {})
        return {name: archive.tensor(found[name]) for name in _RESERVED if name in found}

    tensors, edge_fields = state["independent_tensors"], fields("edge_attributes")
    if "type_per_edge" in tensors:
        edge_fields["_TYPE"] = archive.tensor(tensors["type_per_edge"])
    pointer, index = archive.tensor(tensors["indptr"]), archive.tensor(tensors["indices"])
    return StoredGraph(
        len(pointer) - 1,
        (Matrix("CSC", pointer, index, index[:0]),),
        {"node": fields("node_attributes"), "edge": edge_fields},
        is_graphbolt=True,
    )


def _plain_value(program: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop_from(start: int) -> tuple[Any, ...]:
        items = tuple(stack[start:])
        del stack[start:]
        return items

    for opcode, argument, _ in pickletools.genops(program):
        match opcode.name:
            case name if name in _LITERALS:
                stack.append(argument)
            case name if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case name if name in _TUPLE_SIZES:
                stack.append(pop_from(-_TUPLE_SIZES[name]))
            case "GLOBAL":
                if argument not in _KNOWN_NAMES:
                    raise UnknownPickleError(f"loading it would run {argument!r:.80}")
                stack.append(argument)
            case "EMPTY_DICT":
                stack.append({})
            case "MARK":
                marks.append(len(stack))
            case "TUPLE":
                stack.append(pop_from(marks.pop()))
            case "SETITEM" | "SETITEMS":
                items = pop_from(-2 if opcode.name == "SETITEM" else marks.pop())
                if not all(isinstance(key, str) for key in items[::2]):
                    raise UnknownPickleError("it has a key that is not a name")
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "REDUCE" | "NEWOBJ":
                stack.append(_Call(*pop_from(-2)))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "PROTO" | "BINPERSID" | "STOP":
                pass  # a persistent id stays the tuple that names its zip member
            case name:
                raise UnknownPickleError(f"its pickle uses the instruction {name}")
    return stack.pop()

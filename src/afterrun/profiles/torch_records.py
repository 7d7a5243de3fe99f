"""The parts of a torch.profiler trace that are read, and what its names say."""

import json
import re
from functools import lru_cache
from math import prod
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct, field

from afterrun.core.limits import MAX_RANKS

Rank = Annotated[int, Meta(ge=0, lt=MAX_RANKS)]
Size = Annotated[int, Meta(ge=0, le=MAX_RANKS)]
Thread = int | str | None

_STEP = re.compile(r"ProfilerStep#(\d{1,15})")
# In the spelling of the Ascend readers. The first that a name holds is its kind.
_KINDS = {
    "allreduce": "allreduce",
    "allgather": "allgather",
    "reducescatter": "reducescatter",
    "alltoall": "alltoall",
    "broadcast": "broadcast",
    "barrier": "barrier",
    "sendrecv": "batchsendrecv",
    "send": "send",
    "recv": "receive",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
}
# Collectives name a type as PyTorch does, and recorded shapes as C++ does.
_TYPES_BY_BYTES = {
    1: ("byte", "char", "bool", "signed char", "unsigned char", "float8"),
    2: ("half", "bfloat16", "short", "short int"),
    4: ("float", "int", "unsigned int"),
    8: ("double", "long", "long int", "__int64", "complexfloat", "complex<float>"),
    16: ("complexdouble", "complex<double>"),
}
_BYTES = {name: size for size, names in _TYPES_BY_BYTES.items() for name in names}


class Event(Struct, gc=False):
    """Any event. Most are of no use, so their arguments stay undecoded."""

    cat: str | None = None
    name: str = ""
    pid: Thread = None
    tid: Thread = None
    ts: float | None = None
    dur: float | None = None
    args: Raw = Raw(b"{}")


class Arguments(Struct, gc=False):
    """Those of a collective's kernel, or of a span on the host that goes with it."""

    correlation: int = -1
    collective: str | None = field(default=None, name="Collective name")
    dtype: str | None = None
    element_count: int | None = field(default=None, name="In msg nelems")
    group_name: str | int | None = field(default=None, name="Process Group Name")
    group_role: str | None = field(default=None, name="Process Group Description")
    group_ranks: str | list[int] | None = field(default=None, name="Process Group Ranks")
    group_size: Size | None = field(default=None, name="Group size")
    src_rank: Rank | None = field(default=None, name="Src Rank")
    dst_rank: Rank | None = field(default=None, name="Dst Rank")
    sequence: int | None = field(default=None, name="Seq")
    shapes: list[Any] = field(default_factory=list, name="Input Dims")
    types: list[str] = field(default_factory=list, name="Input type")
    values: list[Any] = field(default_factory=list, name="Concrete Inputs")

    @property
    def payload_mb(self) -> float | None:
        """What this rank passed in."""
        if self.element_count is not None and self.dtype:
            tensors = [(self.element_count, self.dtype)]
        elif all(type(n) is list and all(type(k) is int for k in n) for n in self.shapes):
            tensors = list(zip(map(prod, self.shapes), self.types, strict=False))
        else:
            return None
        sizes = [count * _bytes_of(dtype) for count, dtype in tensors if _bytes_of(dtype)]
        return sum(sizes) / 1e6 if sizes and len(sizes) == len(tensors) else None


class GroupConfig(Struct):
    pg_name: str | int | None = None
    pg_desc: str | None = None
    backend_config: str = ""
    pg_size: Size | None = None
    ranks: str | list[int] | None = None  # on-demand traces hold the list in a string


class Distributed(Struct):
    rank: Rank | None = None
    world_size: Size | None = None
    nccl_version: str | None = None
    pg_config: list[GroupConfig] = []


class Header(Struct):
    distributed: Distributed = field(default_factory=Distributed, name="distributedInfo")
    base_time_ns: int = field(default=0, name="baseTimeNanoseconds")
    host_name: str | None = None
    torch_version: str | None = None  # only if the job added it


def header_of(keys: dict[str, Any]) -> Header:
    if not keys:
        raise ValueError("it has no header to tell its rank; record it with torch.profiler.profile")
    try:
        # By way of text, which also refuses strings that are not Unicode.
        return msgspec.json.decode(json.dumps(keys), type=Header)
    except msgspec.DecodeError as error:
        raise ValueError(f"its header is not as torch.profiler writes it: {error}") from error


def step_of(event: Event) -> int | None:
    """The number of the step that this span marks on the host."""
    found = _STEP.fullmatch(event.name)
    return int(found[1]) if found and event.cat != "gpu_user_annotation" else None


@lru_cache(maxsize=4096)
def kind_of(name: str) -> str | None:
    """`allgather` from `_allgather_base`, `gloo:all_gather` or `ncclDevKernel_AllGather_RING`."""
    letters = name.lower().replace("_", "")
    return next((kind for word, kind in _KINDS.items() if word in letters), None)


def _bytes_of(dtype: str) -> int:
    return _BYTES.get(dtype.lower().removeprefix("c10::").partition("_e")[0], 0)

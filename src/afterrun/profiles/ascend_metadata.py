"""`profiler_info_N.json` and `profiler_metadata.json`."""

from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct, field

from afterrun.core.limits import MAX_RANKS
from afterrun.profiles.ascend_names import group_hash
from afterrun.profiles.model import Group

Rank = Annotated[int, Meta(ge=0, lt=MAX_RANKS)]


class _EndInfo(Struct):
    ended_at_ns: int | str | None = field(default=None, name="collectionTimeEnd")


class ProfilerInfo(Struct):
    end_info: _EndInfo | None = None
    torch_npu_version: str | None = None
    ms_version: str | None = None
    cann_version: str | None = None

    @property
    def ended_at_s(self) -> float | None:
        text = str(self.end_info and self.end_info.ended_at_ns)
        return int(text) / 1e9 if text.isdecimal() and len(text) <= 19 else None


class Metadata(Struct):
    distributed_args: Any = None
    parallel_group_info: Raw = Raw()  # long in a large job, and not needed to choose a capture


class _GroupName(Struct):
    group_name: str | None = None


class _GroupInfo(_GroupName):
    global_ranks: tuple[Rank, ...] | None = None


def layout_in(distributed_args: Any) -> dict[str, int | bool] | None:
    """The parallel settings that all ranks share. Raises ValueError if they make no sense."""
    if distributed_args is None:
        return None
    if not isinstance(distributed_args, dict):
        raise ValueError("distributed_args is not an object")
    for name, value in distributed_args.items():
        is_size = name.endswith("_parallel_size") or name == "world_size"
        if is_size and not (type(value) is int and 0 < value <= MAX_RANKS):
            raise ValueError(f"{name} is {str(value)[:40]!r}, not a size from 1 to {MAX_RANKS:,}")
    shared = {k: v for k, v in distributed_args.items() if k != "rank" and isinstance(v, int)}
    return shared or None


def launch_id_in(parallel_group_info: Raw) -> str | None:
    """The id of the whole job's group, which in most releases holds the time of the launch."""
    groups = msgspec.json.decode(parallel_group_info or b"{}", type=dict[str, _GroupName])
    return min(
        (key for key, it in groups.items() if it.group_name == "default_group"), default=None
    )


def groups_in(parallel_group_info: bytes | Raw) -> tuple[Group, ...]:
    if not len(parallel_group_info):
        return ()
    try:
        groups = msgspec.json.decode(parallel_group_info, type=dict[str, _GroupInfo] | None) or {}
    except msgspec.DecodeError as error:
        raise ValueError(f"parallel_group_info is damaged: {error}") from error
    return tuple(
        _group(group_id, info.group_name, info.global_ranks or ())
        for group_id, info in groups.items()
    )


@lru_cache(maxsize=1024)  # every member repeats its groups; one object serves them all
def _group(group_id: str, name: str | None, ranks: tuple[int, ...]) -> Group:
    return Group(group_hash(group_id), group_id, name or None, tuple(sorted(set(ranks))))

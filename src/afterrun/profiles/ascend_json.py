"""`communication.json` and `communication_matrix.json`, nested by step or flat as msprof's are."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple

from afterrun.core.limits import MAX_PROFILE_BYTES
from afterrun.core.text import read_json
from afterrun.profiles.ascend_names import NUMBERING, sequence_of, series_of
from afterrun.profiles.ascend_records import (
    ON_HOST_TRANSPORTS,
    SIZE_KEY,
    TIME_KEY,
    TRAFFIC_KEY,
    Matrix,
    Number,
    TimeInfo,
    Traffic,
)
from afterrun.profiles.matrix import link_of, to_picks
from afterrun.profiles.model import Link, Op, OpTraffic
from afterrun.profiles.shard import RankWriter

T = TypeVar("T")

_NO_PACKETS = {0.0: (0, 0.0)}


class _Op(msgspec.Struct, gc=False):
    """An OpRecord whose transports are decoded only if they were used; most were not."""

    time: TimeInfo | None = msgspec.field(default=None, name=TIME_KEY)
    traffic: dict[str, msgspec.Raw] = msgspec.field(default={}, name=TRAFFIC_KEY)


class _Size(msgspec.Struct, gc=False):
    size_mb: Number = msgspec.field(default=None, name=SIZE_KEY)


def read_ops(path: Path, writer: RankWriter, *, is_flat: bool = False) -> None:
    """This loop is most of a run's time, so it lays out the fields of Op and OpTraffic itself."""
    decode, decode_size = msgspec.json.Decoder(Traffic).decode, msgspec.json.Decoder(_Size).decode
    index, unused = 0, msgspec.Raw()
    for step, family, records in _sections(path, dict[str, _Op], is_flat):
        known: dict[tuple[str, str], tuple[int, list[Any], list[Any]]] = {}
        for key, record in records.items():
            name, sequence, alike = _parse_key(key)
            if alike not in known:
                if _is_total(name):
                    continue
                known[alike] = writer.series(series_of(step, alike[1], name, family)), [], []
                writer.transports = tuple(record.traffic)
            series, ops, traffic = known[alike]
            index += 1
            if (time := record.time) is None:
                raise ValueError(f"{key} has no {TIME_KEY}")
            ops += (
                series, index, name, sequence, time.start_us, time.elapse_ms,
                time.transit_ms, time.wait_ms, time.synchronization_ms, time.idle_ms,
            )  # fmt: skip
            on_host_mb = 0.0
            for transport, raw in record.traffic.items():
                if raw == unused:
                    continue
                # As a rule SDMA repeats the transports before it, and is not worth writing down.
                if on_host_mb and transport == "SDMA" and decode_size(raw).size_mb == on_host_mb:
                    continue
                size_mb, transit_ms, _, large_ratio, packets = astuple(decode(raw))
                if not (size_mb or transit_ms):
                    unused = raw
                    continue
                if size_mb and transport in ON_HOST_TRANSPORTS:
                    on_host_mb += size_mb
                for packet_mb, (count, packet_ms) in (packets or _NO_PACKETS).items():
                    traffic += (
                        series, index, transport, packet_mb, count, packet_ms,
                        size_mb, transit_ms, large_ratio,
                    )  # fmt: skip
        ops, traffic = [], []
        for _, more_ops, more_traffic in known.values():  # in the order of their tables' keys
            ops += more_ops
            traffic += more_traffic
        writer.add_values(Op, Op._fields.index("idle_ms") + 1, ops)
        writer.add_values(OpTraffic, len(OpTraffic._fields), traffic)


@lru_cache(maxsize=1 << 14)  # the members of a group all have the same keys
def _parse_key(key: str) -> tuple[str, int | None, tuple[str, str]]:
    """The operator's name and counter, and what it shares with its series: a stem and a group."""
    name, _, group = key.partition("@")
    return name, sequence_of(name), (name.rstrip(NUMBERING), group)


def read_links(path: Path, writer: RankWriter, *, is_flat: bool = False) -> None:
    links = []
    for step, family, matrix in _sections(path, Matrix, is_flat):
        for key, by_ends in matrix.items():
            entry, _, group = key.partition("@")
            if _is_total(entry):
                continue
            series = series_of(step, group, entry, family)
            for ends, link in by_ends.items():
                src, _, dst = ends.partition("-")
                figures = (link.transport, link.size_mb, link.transit_ms)
                links.append(link_of(series, entry, link.op_name, src, dst, *figures))
    writer.add(Link, to_picks(links, lambda link: link.op_kind) if is_flat else links)


def _sections(path: Path, shape: type[T], is_flat: bool) -> Iterator[tuple[str, str | None, T]]:
    """Step key, family and records."""
    nested: Any = dict[str, dict[str, shape]]  # type: ignore[valid-type]
    content: Any = read_json(path, shape if is_flat else nested, MAX_PROFILE_BYTES)
    if not content:
        raise ValueError("it holds nothing")
    if is_flat:
        yield "", None, content
    else:
        for step, families in content.items():
            yield from ((step, family, records) for family, records in families.items())


def _is_total(name: str) -> bool:
    return name.lower().startswith("total")

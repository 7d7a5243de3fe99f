"""Link matrices: their rows, and the picks to which Ascend's tools reduce them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from afterrun.core.limits import MAX_RANKS
from afterrun.profiles.ascend_names import PICK
from afterrun.profiles.ascend_records import ratio
from afterrun.profiles.model import Link, Series


def link_of(
    series: Series,
    entry: str,
    op_name: str | None,
    src: Any,
    dst: Any,
    transport: str,
    size_mb: float | None,
    transit_ms: float | None,
) -> Link:
    step, group_key, kind, is_p2p = series
    what = (step, group_key, is_p2p, kind, entry, _is_pick(entry), op_name or None)
    return Link(*what, position(src), position(dst), transport, size_mb, transit_ms)


@lru_cache(maxsize=4096)
def _is_pick(entry: str) -> bool:
    pick = PICK.fullmatch(entry)
    return pick is not None and pick[2] != "total"


@lru_cache(maxsize=4096)
def position(end: Any) -> int:
    text = str(end).removesuffix(".0")
    # The profiler writes an unsigned -1 for the far end of a copy that has none.
    if not text.isdecimal() or MAX_RANKS <= int(text) != 0xFFFFFFFF:
        raise ValueError(f"the link end {text[:40]!r} is not a rank below {MAX_RANKS:,}")
    return int(text)


def to_picks(links: Iterable[Link], label: Callable[[Link], str]) -> list[Link]:
    """From a row per operator: the fastest, the middle and the three slowest, and their total."""
    alike: dict[tuple[Any, ...], list[Link]] = defaultdict(list)
    for link in links:
        key = (label(link), link.step, link.group_key, link.src_position, link.dst_position)
        alike[key].append(link)
    picks = []
    for (name, *_), rows in alike.items():
        rows.sort(key=lambda row: -ratio(row.size_mb, row.transit_ms))
        places = {"top1": 0, "middle": len(rows) // 2}
        places |= {f"bottom{n}": len(rows) - n for n in (1, 2, 3) if n <= len(rows)}
        picks += [
            rows[i]._replace(entry=f"{name}-{pick}", is_pick=True, op_name=rows[i].entry)
            for pick, i in places.items()
        ]
        size_mb = sum(row.size_mb or 0 for row in rows)
        transit_ms = sum(row.transit_ms or 0 for row in rows)
        picks.append(
            rows[0]._replace(entry=f"{name}-total", size_mb=size_mb, transit_ms=transit_ms)
        )
    return picks

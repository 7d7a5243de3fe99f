"""Words for the cases that break a rank table rule."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import groupby
from typing import TypeVar

from afterrun.launch.rank_table import Slot

T = TypeVar("T", bound=Hashable)

REFUSED = "HCCL refuses the table (error EI0004 or EI0014)."


def described(key: str, value: object) -> str:
    """`status is "done"`, with the value as JSON spells it."""
    return f"{key} is {'missing' if value is None else json.dumps(value, ensure_ascii=False)[:80]}"


def place(slot: Slot) -> str:
    if slot.host is not None and slot.device is not None:
        return f"device {slot.device} of {slot.host}"
    return f"rank {slot.rank}" if slot.rank is not None else "a device"


def repeated(key: str, values: Iterable[Hashable]) -> list[str]:
    times = Counter(value for value in values if value is not None)
    return [f"{key} {value} occurs {count} times" for value, count in times.items() if count > 1]


def split_up(values: Iterable[T | None]) -> list[T]:
    """The values that do not stand together in one run."""
    runs = Counter(value for value, _ in groupby(v for v in values if v is not None))
    return [value for value, count in runs.items() if count > 1]

"""What Ascend's names of steps, operators, groups and captures say."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from afterrun.profiles.model import Series

NUMBERING = "0123456789_"  # what follows the kind in `hcom_allReduce__586_12_1`
PICK = re.compile(r"(.*)-(top\d+|middle|bottom\d+|total)")

_P2P_KINDS = ("send", "receive", "batchsendrecv")
_TIMESTAMP = re.compile(r"(?<!\d)(\d{14})(\d{0,6})(?!\d)")


@lru_cache(maxsize=4096)
def step_number(step: object) -> int | None:
    """13 from `step13`, `13` or `13.0`; `None` where steps were not marked."""
    text = "" if step is None else str(step).strip().lower().removeprefix("step")
    if not re.fullmatch(r"(-?\d{1,15}([.,]0*)?)?", text):
        raise ValueError(f"{text[:40]!r} is not a step number")
    return int(re.split("[.,]", text)[0]) if text else None


@lru_cache(maxsize=4096)
def op_kind(name: str) -> str:
    """`allreduce` from `hcom_allReduce__586_12_1`, or from MindSpore's `AllReduce-op7`."""
    words = name.rpartition("/")[2].lower().removeprefix("hcom_")
    return re.split(r"[^a-z]", words)[0] or "unknown"


def is_p2p(kind: str, family: str | None = None) -> bool:
    return family == "p2p" if family else kind.startswith(_P2P_KINDS)


@lru_cache(maxsize=4096)
def series_of(step: object, group_key: str | None, name: str, family: str | None = None) -> Series:
    kind = op_kind(name)
    return Series(step_number(step), group_key or None, kind, is_p2p(kind, family))


def sequence_of(name: str) -> int | None:
    """The group's counter: 12 in `hcom_allReduce__586_12_1`."""
    counter = name.partition("__")[2][4:].partition("_")[0]
    return int(counter) if counter.isdecimal() else None


def group_hash(group_id: str) -> str:
    """The number by which operators name a group: two 32-bit polynomial hashes side by side."""
    high = low = 0
    for character in group_id:
        high = (high * 29 + ord(character)) & 0xFFFFFFFF
        low = (low * 131 + ord(character)) & 0xFFFFFFFF
    return str(high << 32 | low)


def time_in_name(name: str) -> float | None:
    """The last `YYYYMMDDhhmmss`, with or without a fraction, in seconds as if it were UTC."""
    for whole, fraction in reversed(_TIMESTAMP.findall(name)):
        parts = [int(whole[:4]), *(int(whole[i : i + 2]) for i in range(4, 14, 2))]
        year, month, day, hour, minute, second = parts
        try:
            moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
        except ValueError:
            continue
        return moment.timestamp() + float(f"0.{fraction}0")
    return None

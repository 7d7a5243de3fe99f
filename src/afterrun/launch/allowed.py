"""The kinds of value that a variable can take."""

import difflib
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from afterrun.launch.table_schema import whole_number

_SWITCH_WORDS = {"true": "1", "on": "1", "yes": "1", "false": "0", "off": "0", "no": "0"}
# A number with a unit, a needless fraction or digit groups: 1200s, 8.0, 1,200.
_DRESSED_NUMBER = re.compile(r"\+?(-?\d{1,12}|\d{1,3}(?:,\d{3}){1,3})(?:\.0*)? ?(?:s|mb?)?")
_DEVICE_SPAN = re.compile(r"([0-9]{1,3})(?:-([0-9]{1,3}))?")


@dataclass(frozen=True)
class Allowed:
    """`parse` gives a value's plain spelling, or `None` if the value is refused."""

    text: str
    parse: Callable[[str], str | None]
    choices: tuple[str, ...] = ()

    def suggest(self, refused: str) -> str | None:
        """The allowed value that was probably meant."""
        bare = refused.strip().strip("\"'").strip()
        guesses = [bare, _SWITCH_WORDS.get(bare.lower())]
        if number := _DRESSED_NUMBER.fullmatch(bare.lower()):
            guesses.append(str(int(number[1].replace(",", ""))))
        words = [choice for choice in self.choices if choice[0].isalpha()]
        guesses += difflib.get_close_matches(bare.upper(), words, 1, cutoff=0.7)
        return next(filter(None, (self.parse(guess) for guess in guesses if guess)), None)


def one_of(*choices: str) -> Allowed:
    """Exactly these, in this letter case."""
    text = f"{', '.join(choices[:-1])} or {choices[-1]}"
    return Allowed(text, lambda value: value if value in choices else None, choices)


def digits(low: int, high: int | None = None, *, step: int = 1) -> Allowed:
    """Digits and nothing else, as HCCL reads them."""
    return _numbers(low, high, step, lambda value: whole_number(value) if value.isdigit() else None)


def python_int(low: int, high: int) -> Allowed:
    """What Python's `int` takes, as Rec SDK reads it: ` 8 `, `+8` and `1_0` pass."""
    return _numbers(low, high, 1, int)


def _numbers(low: int, high: int | None, step: int, read: Callable[[str], int | None]) -> Allowed:
    def parse(value: str) -> str | None:
        with suppress(ValueError):
            number = read(value)
            if number is not None and low <= number <= (high or number) and number % step == 0:
                return str(number)
        return None

    kind = "a whole number" if step == 1 else f"a multiple of {step}"
    return Allowed(f"{kind} from {low}{f' to {high}' if high else ' up'}", parse)


def address_of(text: str) -> bytes | None:
    """An IP address in binary. The `ipaddress` module would take most of a large table's time."""
    try:
        return socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text)
    except (OSError, ValueError):
        return None


def device_ids(text: str) -> list[int]:
    """The ids in `0-2,4`, sorted; none if it is malformed."""
    ids: set[int] = set()
    for part in text.split(","):
        span = _DEVICE_SPAN.fullmatch(part.strip())
        if not span or int(span[1]) > int(span[2] or span[1]):
            return []
        ids.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return sorted(ids)


def _endpoint(value: str) -> str | None:
    host, _, port = value.rpartition(":")
    return value if address_of(host.strip("[]")) and PORT.parse(port) else None


def anything(text: str) -> Allowed:
    """For a variable that only a rule can judge."""
    return Allowed(text, lambda value: value)


SWITCH = one_of("0", "1")
PORT = digits(1, 65535)
ADDRESS = Allowed("an IPv4 or IPv6 address", lambda value: value if address_of(value) else None)
ENDPOINT = Allowed("an address and a port, as in 192.0.2.1:10067", _endpoint)
DEVICE_IDS = Allowed(
    "device ids and ranges, as in 0-2,4", lambda value: value if device_ids(value) else None
)

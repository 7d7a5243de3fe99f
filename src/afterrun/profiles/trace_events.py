"""The events of a Chrome trace, streamed in bounded memory.

The bytes are cut where one event seems to end and the next to begin, and msgspec decodes all that
lies before the cut. A wrong cut, inside a string or an event, cannot give valid JSON. What will
not decode in one piece is gone through event by event, which also mends what profilers get wrong.
"""

import codecs
import json
import re
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from afterrun.core.limits import MIB
from afterrun.core.text import GZIP_DAMAGE, open_bytes

T = TypeVar("T")

MAX_EVENT_BYTES = 16 * MIB  # also holds for the keys before the events, and for those after them

_BLOCK_BYTES = 256 * 1024  # with its decoded events, a block stays in the processor's cache
_FIRST_BLOCK_BYTES = 2048  # for callers that want the header alone, even of a damaged file
_FEW_EVENTS_BYTES = 4096
_OPENING = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
_NEXT_EVENT = r',\s*\{\s*"(?:ph|name|cat|pid|tid|ts|dur|args|id)"'
_CUT = re.compile(rf"\}}\s*(?={_NEXT_EVENT})".encode())
_SEEMING_END = re.compile(rf"\}}(?=\s*(?:{_NEXT_EVENT}|\]))")
_SEPARATOR = re.compile(r"\s*(?:,|(?=\]))")
_SPACE = re.compile(r"\s*")

_NO_VALUE = re.compile(r'(?<=[\w ]":)\s*(?=[,}])')
_BACKSLASH = re.compile(r'\\(["\\/bfnrt]|u[0-9a-fA-F]{4})?')
_NAME = re.compile(r'("name":\s*)"((?:(?!":).)*?)"(?=,\s*"pid")', re.DOTALL)
_HOLE = bytes(8)  # left by a second writer; from one string into another, it would pass for text
_LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)

_DAMAGED = "it is not valid JSON; it may be cut short, or written by several processes at once"


def stream_events(
    path: Path, shape: type[T], header: dict[str, Any] | None = None
) -> Generator[list[T], None, None]:
    """The events of a plain or gzipped trace, in batches. Damage raises `ValueError`.

    `header` gets the other top-level keys: those before the events ahead of the first batch, and
    the rest after the last. Only a trace that has been read to its end is known to be whole.
    """
    header = {} if header is None else header
    try:
        with open_bytes(path) as file:
            encoding = json.detect_encoding(file.read(4))
            file.seek(0)
            utf8 = file if encoding == "utf-8" else codecs.EncodedFile(file, "utf-8", encoding)
            yield from _stream(utf8.read, shape, header)
    except GZIP_DAMAGE as error:
        raise ValueError("its compressed data is damaged or cut short") from error
    except msgspec.DecodeError as error:
        raise ValueError(f"an event is not as profilers write them: {error}") from error


def _stream(
    read: Callable[[int], bytes], shape: type[T], header: dict[str, Any]
) -> Generator[list[T], None, None]:
    decode = msgspec.json.Decoder(list[shape]).decode  # type: ignore[valid-type]
    pending = b""
    while not (opening := _OPENING.search(pending)):
        if not (block := _more(read, pending, _FIRST_BLOCK_BYTES)):
            raise ValueError("it has no list of trace events" if pending.strip() else "it is empty")
        pending += block
    is_bare = not opening[0].startswith(b'"')
    if not is_bare:
        header |= _other_keys(pending[: opening.end()] + b"]}")

    pending = pending[opening.end() :].lstrip()
    while not pending.startswith(b"]"):
        events, rest = _leading_events(pending, decode)
        if events:
            yield events
        if not (block := _more(read, rest)) and len(rest) == len(pending):
            raise ValueError(_DAMAGED)
        pending = (rest + block).lstrip()

    while block := _more(read, pending):
        pending += block
    if not is_bare:
        header |= _other_keys(b'{"traceEvents": [' + pending)
    elif pending.strip() != b"]":
        raise ValueError(_DAMAGED)


def _more(read: Callable[[int], bytes], pending: bytes, least: int = _BLOCK_BYTES) -> bytes:
    """The next block. It grows with what is pending, so that going over that again stays linear."""
    if len(pending) > MAX_EVENT_BYTES:
        raise ValueError(f"{_DAMAGED}, or hold an event of over {MAX_EVENT_BYTES // MIB} MiB")
    return read(max(least, len(pending)))


def _leading_events(data: bytes, decode: Callable[[bytes], list[T]]) -> tuple[list[T], bytes]:
    """Some events, and the bytes after them. Halving keeps sound events out of the slow way."""
    if found := _at_once(data, decode):
        return found
    if len(data) > _FEW_EVENTS_BYTES:
        half = len(data) // 2
        first, rest = _leading_events(data[:half], decode)
        if first:
            second, rest = _leading_events((rest + data[half:]).lstrip(), decode)
            return first + second, rest
    return _one_by_one(data, decode)


def _at_once(data: bytes, decode: Callable[[bytes], list[T]]) -> tuple[list[T], bytes] | None:
    """The events up to a cut near the end, and the bytes after it."""
    if cut := _CUT.search(data, max(0, len(data) - _FEW_EVENTS_BYTES)) or _CUT.search(
        data, len(data) // 2
    ):
        try:
            events = decode(b"".join((b"[", memoryview(data)[: cut.end()], b"]")))
        except (msgspec.DecodeError, UnicodeError):
            return None
        return events, data[cut.end() + 1 :]
    return None


def _one_by_one(data: bytes, decode: Callable[[bytes], list[T]]) -> tuple[list[T], bytes]:
    """The events up to the first that is incomplete or beyond mending, and the bytes from there."""
    text = data.decode("latin-1")  # a character per byte, so that positions hold for both
    events, start = [], 0
    while text.startswith("{", start):
        try:
            end = _LENIENT.raw_decode(text, start)[1]
        except ValueError:
            end = found.end() if (found := _SEEMING_END.search(text, start)) else start
        separator = _SEPARATOR.match(text, end)
        if not separator or (event := _mended(data[start:end])) is None:
            break
        events.append(event)
        start = _SPACE.match(text, separator.end()).end()  # type: ignore[union-attr]
    return decode(json.dumps(events).encode()), data[start:]


def _mended(data: bytes) -> Any:
    """JSON as profilers write it: with missing values, and with nothing in a name escaped."""
    if _HOLE in data:
        return None
    text = data.decode(errors="replace")
    for mend in (str, _with_values, _with_backslashes_escaped, _with_name_escaped):
        try:
            return _LENIENT.decode(text := mend(text))
        except ValueError:
            continue
    return None


def _with_values(text: str) -> str:
    return _NO_VALUE.sub("null", text)


def _with_backslashes_escaped(text: str) -> str:
    return _BACKSLASH.sub(lambda found: found[0] if found[1] else "\\\\", text)


def _with_name_escaped(text: str) -> str:
    return _NAME.sub(lambda found: found[1] + json.dumps(found[2]), text, count=1)


def _other_keys(data: bytes) -> dict[str, Any]:
    keys = _mended(data)
    if not isinstance(keys, dict) or keys.pop("traceEvents", None) != []:
        raise ValueError(_DAMAGED)
    return keys

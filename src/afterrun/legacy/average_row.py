"""Mending `hccl_raw_N.csv` of MindSpore 1.3, whose last cell is a Python literal and not JSON.

Current MindInsight fails on that cell in its default view.
"""

import msgspec
from msgspec import Raw

_LITERAL_START = b""","{\'"""
_LITERAL = msgspec.json.Decoder(dict[str, tuple[Raw, Raw, Raw]])


def with_json_average(content: bytes) -> bytes | None:
    """The file with that cell as JSON and all else unchanged; `None` if it has no such cell."""
    row = content.rfind(b"\n-,")
    if row < 0 or (comma := content.find(_LITERAL_START, row)) < 0:
        return None
    start, end = comma + 2, content.rfind(b'"')
    try:
        # It holds only names, numbers, lists and dicts, so it is JSON but for its quotes. Python's
        # own parser would take longer than all the copying.
        operators = _LITERAL.decode(content[start:end].replace(b"'", b'"'))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    cell = msgspec.json.encode({name: ("-", *costs) for name, costs in operators.items()})
    return b"".join((content[:start], cell.replace(b'"', b'""'), content[end:]))

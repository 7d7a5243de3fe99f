"""Telling whether input has changed, without reading it."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from afterrun import __version__


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    modified_s: float = 0.0  # of the newest file


def fingerprint(*parts: object, files: Iterable[Path] = ()) -> Fingerprint:
    """Of afterrun's version, the `repr` of each part, and each file's size and times.

    The change time is in it because a copy can keep the modification time, and a file that is
    made readable changes nothing else.
    """
    states: list[object] = []
    newest_ns = 0
    for path in map(str, files):
        try:
            info = os.stat(path)
        except (OSError, ValueError):
            states.append(path)
        else:
            states.append((path, info.st_size, info.st_mtime_ns, info.st_ctime_ns))
            newest_ns = max(newest_ns, info.st_mtime_ns)
    digest = hashlib.sha256(ascii((__version__, parts, states)).encode()).hexdigest()
    return Fingerprint(digest[:32], newest_ns / 1e9)

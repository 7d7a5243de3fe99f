"""One unit of the conversion: writing some files, and noting each for the manifest.

There are tens of thousands of small files, so this works on descriptors and plain strings.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from afterrun.core.errors import UnreadableFileError, reading
from afterrun.core.findings import Finding
from afterrun.core.limits import MAX_PROFILE_BYTES, MIB
from afterrun.legacy.average_row import with_json_average
from afterrun.legacy.manifest import Entry, new_checksum
from afterrun.legacy.names import COMMUNICATION_PREFIX, RANK_INFO
from afterrun.legacy.planning import Copy

_CHUNK_BYTES = MIB
_PASSWORD_KEY = b'"passwd"'


class Unit(NamedTuple):
    """All copies of some ranks."""

    root: str
    draft: str
    rank_count: int
    copies: list[Copy]


class Written(NamedTuple):
    """`entries` are lines of the manifest, encoded here to spare the parent the work."""

    entries: list[bytes]
    findings: list[Finding]
    rank_count: int


def write_unit(unit: Unit) -> Written:
    entries, findings = [], []
    for copy in unit.copies:
        try:
            entries.append(_copy(unit, copy))
        except UnreadableFileError as error:
            Path(unit.draft, copy.target).unlink(missing_ok=True)
            findings.append(error.finding(rank=copy.rank))
    one_per_rank = {entry.rank: entry for entry in entries}
    targets = {entry.target for entry in entries}
    for rank, entry in one_per_rank.items():
        if RANK_INFO.format(rank) not in targets:
            entries.append(_rank_info(unit, entry))
    return Written([msgspec.json.encode(entry) for entry in entries], findings, len(one_per_rank))


def _copy(unit: Unit, copy: Copy) -> Entry:
    source, target, host, device, rank = copy
    try:
        descriptor = os.open(source, os.O_RDONLY)
    except OSError:
        with reading(Path(source)):
            raise
    try:
        info, change = os.fstat(descriptor), None
        chunks = _chunks(source, descriptor, info.st_size)
        content = next(chunks, b"")
        # Its name keeps the account file out. This does so under a link's name too.
        if content.find(_PASSWORD_KEY, 0, 1024) >= 0:
            raise UnreadableFileError(Path(source), "it holds passwords", "Remove it from there.")
        if target.startswith(COMMUNICATION_PREFIX) and info.st_size <= MAX_PROFILE_BYTES:
            content = b"".join((content, *chunks))
            if mended := with_json_average(content):
                content, change = mended, "average row encoded as JSON"
        # A copy is no more open to others than its source.
        mode = info.st_mode & 0o666 | 0o600
        size_bytes, checksum = _write(f"{unit.draft}/{target}", chain((content,), chunks), mode)
    finally:
        os.close(descriptor)
    origin = source[len(unit.root) + 1 :]
    return Entry(origin, target, host, device, rank, size_bytes, checksum, change)


def _chunks(source: str, descriptor: int, left_bytes: int) -> Iterator[bytes]:
    try:
        while left_bytes > 0 and (chunk := os.read(descriptor, min(left_bytes, _CHUNK_BYTES))):
            left_bytes -= len(chunk)
            yield chunk
    except OSError:
        with reading(Path(source)):
            raise


def _rank_info(unit: Unit, sibling: Entry) -> Entry:
    """Without this file, MindInsight 2.2 and later do not list the rank."""
    rank, target = sibling.rank, RANK_INFO.format(sibling.rank)
    info = {"context_mode": "graph", "rank_id": rank, "rank_size": unit.rank_count}
    size_bytes, checksum = _write(f"{unit.draft}/{target}", [msgspec.json.encode(info)], 0o666)
    return Entry(None, target, sibling.host, sibling.device, rank, size_bytes, checksum, "added")


def _write(path: str, chunks: Iterable[bytes], mode: int) -> tuple[int, str]:
    """The size and checksum of what was written. A retried unit finds its own files there."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
    size_bytes, checksum = 0, new_checksum()
    try:
        for chunk in chunks:
            checksum.update(chunk)
            size_bytes += len(chunk)
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
    finally:
        os.close(descriptor)
    return size_bytes, checksum.hexdigest()

"""One unit of the conversion: writing some files, and noting each for the manifest.

There are tens of thousands of small files, so this works on descriptors and plain strings.
"""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from afterrun.core.errors import UnreadableFileError, reading
from afterrun.core.findings import Finding
from afterrun.core.limits import MAX_PROFILE_BYTES, MIB
from afterrun.legacy.average_row import with_json_average
from afterrun.legacy.manifest import Entry, encode_entries, new_checksum
from afterrun.legacy.names import COMMUNICATION_PREFIX, RANK_INFO

_CHUNK_BYTES = MIB
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_PASSWORD_KEY = b'"passwd"'


class Unit(NamedTuple):
    """All copies of some ranks. They are plain tuples, which pickle several times as fast."""

    root: str
    draft: str
    rank_count: int
    copies: list[tuple[str, str, str, int, int]]


class Written(NamedTuple):
    """`lines` are those of the manifest, encoded here to spare the parent the work."""

    lines: bytes
    file_count: int
    rank_count: int
    findings: list[Finding]


def write_unit(unit: Unit) -> Written:
    entries, findings = [], []
    draft = os.open(unit.draft, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for source, target, host, device, rank in unit.copies:
            try:
                outcome = _copy(source, draft, target)
            except UnreadableFileError as error:
                Path(unit.draft, target).unlink(missing_ok=True)
                findings.append(error.finding(rank=rank))
            else:
                origin = source[len(unit.root) + 1 :]
                entries.append(Entry(origin, target, host, device, rank, *outcome))
        one_per_rank = {entry.rank: entry for entry in entries}
        targets = {entry.target for entry in entries}
        for rank, entry in one_per_rank.items():
            if RANK_INFO.format(rank) not in targets:
                entries.append(_add_rank_info(draft, entry, unit.rank_count))
    finally:
        os.close(draft)
    return Written(encode_entries(entries), len(entries), len(one_per_rank), findings)


def _copy(source: str, draft: int, target: str) -> tuple[int, str, str | None]:
    """The copy's size and checksum, and how it differs from its source."""
    try:
        descriptor = os.open(source, os.O_RDONLY)
    except OSError:
        with reading(Path(source)):
            raise
    try:
        info, change = os.fstat(descriptor), None
        is_communication = target.startswith(COMMUNICATION_PREFIX)
        most_bytes = MAX_PROFILE_BYTES if is_communication else _CHUNK_BYTES
        content = _read(source, descriptor, min(info.st_size, most_bytes))
        # Its name keeps the account file out. This does so under a link's name too.
        if content.find(_PASSWORD_KEY, 0, 1024) >= 0:
            raise UnreadableFileError(Path(source), "it holds passwords", "Remove it from there.")
        chunks: Iterable[bytes] = (content,)
        if len(content) < info.st_size:
            chunks = chain(chunks, iter(lambda: _read(source, descriptor, _CHUNK_BYTES), b""))
        elif is_communication and (mended := with_json_average(content)):
            chunks, change = (mended,), "average row encoded as JSON"
        # A copy is no more open to others than its source.
        return *_write(draft, target, chunks, info.st_mode & 0o666 | 0o600), change
    finally:
        os.close(descriptor)


def _read(source: str, descriptor: int, most_bytes: int) -> bytes:
    try:
        return os.read(descriptor, most_bytes)
    except OSError:
        with reading(Path(source)):
            raise


def _add_rank_info(draft: int, sibling: Entry, rank_count: int) -> Entry:
    """Without this file, MindInsight 2.2 and later do not list the rank."""
    rank, target = sibling.rank, RANK_INFO.format(sibling.rank)
    info = {"context_mode": "graph", "rank_id": rank, "rank_size": rank_count}
    size_bytes, checksum = _write(draft, target, [msgspec.json.encode(info)], 0o666)
    return Entry(None, target, sibling.host, sibling.device, rank, size_bytes, checksum, "added")


def _write(draft: int, name: str, chunks: Iterable[bytes], mode: int) -> tuple[int, str]:
    """The size and checksum of what was written. A retried unit finds its own files there."""
    descriptor = os.open(name, _CREATE, mode, dir_fd=draft)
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

"""The record of a conversion. It also proves that a folder holds nothing but our own output."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import xxhash

from afterrun import __version__
from afterrun.core.errors import AfterrunError, UnreadableFileError, reading
from afterrun.core.findings import Finding, some
from afterrun.core.limits import GIB, MIB
from afterrun.core.scope import Scope
from afterrun.core.text import read_json
from afterrun.legacy.planning import Plan

MANIFEST = "conversion_manifest.json"
_BETWEEN_ENTRIES = b",\n    "

new_checksum = xxhash.xxh128


class Entry(msgspec.Struct, omit_defaults=True):
    """One file of the output. `change` is set if it is not a copy, byte for byte."""

    source: str | None
    target: str
    host: str
    device: int
    rank: int
    size_bytes: int
    checksum: str
    change: str | None = None


class Manifest(msgspec.Struct):
    afterrun_version: str
    source: str
    rank_table: str
    checksum_algorithm: str
    problems: list[str]
    left_out: dict[str, list[str]]
    files: list[Entry]


def encode_entries(entries: Sequence[Entry]) -> bytes:
    """One line for each file, so that `grep` finds it."""
    return _BETWEEN_ENTRIES.join(map(msgspec.json.encode, entries))


def write_manifest(
    folder: Path, plan: Plan, encoded: Iterable[bytes], findings: Sequence[Finding]
) -> None:
    head = Manifest(
        afterrun_version=__version__,
        source=_as_text(plan.root),
        rank_table=_as_text(plan.rank_table),
        checksum_algorithm="xxh128",
        problems=[_as_text(finding.message) for finding in findings],
        left_out={why: list(map(_as_text, paths)) for why, paths in plan.left_out.items()},
        files=[],
    )
    opening, _, closing = msgspec.json.format(msgspec.json.encode(head)).rpartition(b"[]")
    lines = _BETWEEN_ENTRIES.join(filter(None, encoded))
    (folder / MANIFEST).write_bytes(b"%b[\n    %b\n  ]%b\n" % (opening, lines, closing))


def _as_text(path: Path | str) -> str:
    """File names need not be UTF-8, and JSON must be."""
    return os.fsencode(path).decode(errors="replace")


def require_replaceable(folder: Path, plan: Plan | None) -> None:
    """Refuse unless `folder` is absent, empty, or a conversion that `plan` (or any) can redo."""
    if not os.path.lexists(folder):
        return
    if cause := _why_not_ours(folder, plan):
        advice = "Move it away, or choose another destination."
        raise AfterrunError(f"{folder} {cause}, so it was left as it is. {advice}")


def _why_not_ours(folder: Path, plan: Plan | None) -> str | None:
    if folder.is_symlink() or not folder.is_dir():
        return "is a link or a file"
    names = sorted(name for name in os.listdir(folder) if not name.startswith(("._", ".DS_Store")))
    if not names:
        return None
    try:
        manifest = read_json(Scope().file(folder / MANIFEST), Manifest, GIB)
        checksums = {entry.target: entry.checksum for entry in manifest.files}
        foreign = [
            name
            for name in names
            if name != MANIFEST
            and (name not in checksums or checksums[name] != _checksum(folder / name))
        ]
    except UnreadableFileError:
        return f"holds files that are not from an earlier conversion ({some(names, 3)})"
    if plan and manifest.source != _as_text(plan.root):
        return f"holds the conversion of another profile, {manifest.source}"
    if foreign:
        return f"has files added or changed since its conversion ({some(foreign)})"
    if plan and (orphans := _only_copies(manifest, plan, set(names))):
        return f"has files that the source no longer has ({some(orphans, 3)})"
    return None


def _only_copies(manifest: Manifest, plan: Plan, names: set[str]) -> list[str]:
    dropped = names - {copy.target for copy in plan.copies}
    return [
        entry.target
        for entry in manifest.files
        if entry.target in dropped and entry.source and not (plan.root / entry.source).exists()
    ]


def _checksum(path: Path) -> str:
    checksum = new_checksum()
    with reading(path), Scope().file(path).open("rb", buffering=0) as file:
        while chunk := file.read(MIB):
            checksum.update(chunk)
    return checksum.hexdigest()

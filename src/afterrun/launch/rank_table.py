"""Finding and reading HCCL rank tables: which rank runs on which device of which host."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from afterrun.core.errors import UnreadableFileError, reading
from afterrun.core.findings import Finding, some, spans
from afterrun.core.limits import MAX_RANKS
from afterrun.core.scope import Scope
from afterrun.core.text import read_head, read_text
from afterrun.core.tree import Tree
from afterrun.launch.codes import RANK_TABLE_MISMATCH
from afterrun.launch.table_schema import Device, Document, Group, Scalar, Server, whole_number

Form = Literal["servers", "lab", "cloud", "ranks", "none"]

USUAL_NAME = re.compile(r"(hccl|.*rank_?table).*\.json", re.I)

# Other tools use the names of the lists too, so it takes a second key of the same form.
_MARKER = re.compile(
    r'\A(?=.*"server_list")(?=.*"(server_count|device_id)")'
    r'|\A(?=.*"group_list")(?=.*"(group_count|instance_list)")'
    r'|\A(?=.*"rank_list")(?=.*"(level_list|local_id)")'
    r'|\A\s*\{\s*"status"\s*:\s*"initializing"\s*\}',
    re.S | re.I,
)
_INFERENCE_MARKER = re.compile(r'"(server_group_list|prefill_device_list|decode_device_list)"')


@dataclass(frozen=True)
class Placement:
    """Where a rank runs. `None` where the table does not say, or says two things."""

    rank: int
    host: str | None
    device: int | None


class Slot(NamedTuple):
    """One device as the table lists it. `None` stands for an id that is absent or malformed."""

    rank: int | None
    host: str | None
    device: int | None
    written: Device


@dataclass(frozen=True)
class RankTable:
    """A table that could be read. It may still break the rules in `table_rules`."""

    path: Path
    form: Form
    document: Document
    slots: tuple[Slot, ...]

    @cached_property
    def placements(self) -> tuple[Placement, ...]:
        """One for each rank, in rank order."""
        listed = Counter(slot.rank for slot in self.slots)
        places = {
            rank: (host, device) if listed[rank] == 1 else (None, None)
            for rank, host, device, _ in self.slots
            if rank is not None and rank < MAX_RANKS
        }
        return tuple(Placement(rank, *places[rank]) for rank in sorted(places))

    @cached_property
    def hosts(self) -> dict[str, list[Slot]]:
        """The devices of each named host, in the order of the file."""
        hosts: dict[str, list[Slot]] = {}
        for slot in self.slots:
            if slot.host is not None:
                hosts.setdefault(slot.host, []).append(slot)
        return hosts

    @property
    def servers(self) -> tuple[Server, ...]:
        return (self.document.server_list or ()) if self.form == "servers" else ()

    @property
    def groups(self) -> tuple[Group, ...]:
        return (self.document.group_list or ()) if self.form in ("lab", "cloud") else ()

    @property
    def is_order_assumed(self) -> bool:
        """Whether the ranks would be others if HCCL took the servers in the order of the file."""
        return self.form == "cloud" and list(self.hosts) != sorted(self.hosts)


def find_rank_tables(tree: Tree) -> list[Path]:
    """The rank tables in `tree`, damaged or not, with one of each set of identical copies."""
    marked = set(tree.json_files(_MARKER)) - set(tree.json_files(_INFERENCE_MARKER))
    # A blank file has no content to go by, and is what a failed generator leaves.
    blank = {path for path in tree.files(USUAL_NAME) if not read_head(path).strip("\0 \t\r\n")}
    plain = (path for path in marked | blank if path.suffix.lower() == ".json")
    return without_copies(sorted(plain, key=lambda path: (len(path.parts), path)))


def without_copies(paths: list[Path]) -> list[Path]:
    """The first of each set of files that differ in nothing but encoding and white space."""
    if len(paths) < 2:
        return paths
    firsts: dict[str | Path, Path] = {}
    for path in paths:
        try:
            firsts.setdefault("".join(read_text(path).split()), path)
        except UnreadableFileError:
            firsts[path] = path
    return list(firsts.values())


def read_rank_table(path: Path) -> RankTable:
    text = read_text(Scope().file(path))
    with reading(path, msgspec.DecodeError):
        document = _parse(path, text)
        form = _form(document)
        # A table that is still being generated has no list yet, and version 1.1 has its own.
        if form == "none" and document.status != "initializing" and document.version != "1.1":
            cause = "it has no server_list, group_list or rank_list"
            if _INFERENCE_MARKER.search(text):
                cause = "it describes an inference deployment, and is not an HCCL rank table"
            raise UnreadableFileError(path, cause, "Name the rank table that training used.")
        slots = tuple(_slots(document))
        if len(slots) > MAX_RANKS:
            raise ValueError(f"it lists more than the limit of {MAX_RANKS:,} ranks")
    return RankTable(path, form, document, _numbered(slots) if form == "cloud" else slots)


def _parse(path: Path, text: str) -> Document:
    if not text.strip():
        raise ValueError("it is empty")
    try:
        return msgspec.json.decode(text, type=Document)
    except msgspec.DecodeError as error:
        cause = str(error)
    try:
        json.loads(text)  # people edit these files, and this parser tells them the line
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON at line {error.lineno}, column {error.colno}"
    advice = "Correct it: HCCL reads plain JSON, without comments or trailing commas."
    raise UnreadableFileError(path, cause, advice)


def _form(document: Document) -> Form:
    """By structure. Whether `version` agrees is for the rules to say."""
    if document.rank_list is not None and (document.version == "2.0" or not document.server_list):
        return "ranks"
    if document.server_list is not None:
        return "servers"
    if document.group_list is not None:
        return "cloud" if document.deploy_mode in (None, "cloud") else "lab"
    return "none"


def _slots(document: Document) -> Iterator[Slot]:
    match _form(document):
        case "ranks":
            yield from (_slot(rank.rank_id, None, rank) for rank in document.rank_list or ())
        case "servers":
            for server in document.server_list or ():
                yield from (_slot(each.rank_id, server.server_id, each) for each in server.device)
        case _:
            for group in document.group_list or ():
                for instance in group.instance_list:
                    for device in instance.devices:
                        yield _slot(instance.rank_id, instance.server_id, device)


def _slot(rank_id: Scalar, server_id: Scalar, device: Device) -> Slot:
    host = None if server_id is None else str(server_id).strip() or None
    return Slot(whole_number(rank_id), host, whole_number(device.device_id), device)


def _numbered(slots: tuple[Slot, ...]) -> tuple[Slot, ...]:
    """The cloud form has no rank ids: HCCL counts through the servers by name, then by device."""
    order = sorted(range(len(slots)), key=lambda i: (slots[i].host or "", slots[i].device or 0))
    ranks = {index: rank for rank, index in enumerate(order)}
    return tuple(slot._replace(rank=ranks[index]) for index, slot in enumerate(slots))


def compare_with_profiled(table: RankTable, devices: Mapping[int, int | None]) -> list[Finding]:
    """Where the profiles contradict the table. `devices` has each profiled rank's device."""
    listed = {placement.rank: placement.device for placement in table.placements}
    findings = []
    if listed and (outside := sorted(devices.keys() - listed.keys())):
        message = (
            f"The profiles have ranks that {table.path} lacks: {spans(outside)}. "
            f"It lists {spans(listed)}."
        )
        findings.append(RANK_TABLE_MISMATCH(message, path=str(table.path), ranks=outside))
    if moved := [
        rank
        for rank, device in sorted(devices.items())
        if device is not None and listed.get(rank) not in (None, device)
    ]:
        cases = [f"rank {rank} on {devices[rank]} instead of {listed[rank]}" for rank in moved]
        message = f"The profiles show other devices than {table.path} gives: {some(cases, 3)}."
        advice = (
            "A container that sees only some devices numbers them from 0, which is harmless. "
            "Otherwise the rank table is not this run's."
        )
        findings.append(
            RANK_TABLE_MISMATCH(message, advice=advice, path=str(table.path), ranks=moved)
        )
    return findings

"""Which rank ran on each device of each host folder: the rank table joined with the mapping."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from afterrun.core.errors import AfterrunError
from afterrun.core.findings import some
from afterrun.core.text import read_text
from afterrun.launch.rank_table import RankTable
from afterrun.launch.table_cases import place, repeated

_FIELD = re.compile(r"""[^\s,;|"'\uff0c\uff1b]+""")


@dataclass(frozen=True)
class Host:
    name: str
    alias: str
    rank_of_device: Mapping[int, int]


def read_hosts(table: RankTable, mapping: Path) -> list[Host]:
    """The table's hosts. Raises an error if a file's rank could come out wrong."""
    ranks = _ranks_by_host(table)
    aliases = _read_aliases(mapping, set(map(str.casefold, ranks)))
    if unmapped := [host for host in ranks if host.casefold() not in aliases]:
        raise AfterrunError(
            f"{mapping} has no line for {some(unmapped)}, which {table.path} lists. Add a line "
            "with the server_id and the name of the host's folder, or name the right rank table."
        )
    return [Host(host, aliases[host.casefold()], ranks[host]) for host in ranks]


def _ranks_by_host(table: RankTable) -> dict[str, dict[int, int]]:
    """Faults that leave each rank's place clear, such as ids written as numbers, do not matter."""
    ranks: dict[str, dict[int, int]] = {}
    faults = repeated("rank", (slot.rank for slot in table.slots))
    for slot in table.slots:
        if slot.host is None or slot.device is None or slot.rank is None:
            faults.append(f"{place(slot)} lacks a valid server_id, device_id or rank_id")
        elif ranks.setdefault(slot.host, {}).setdefault(slot.device, slot.rank) != slot.rank:
            faults.append(f"{place(slot)} has two ranks")
    faults += repeated("server_id", map(str.casefold, ranks))
    if not table.hosts or faults:
        cause = some(faults, 3) if table.hosts else "it names no host with a device"
        raise AfterrunError(
            f"Cannot take ranks from {table.path}: {cause}. "
            "Correct it, or name the rank table that the job used."
        )
    return ranks


def _read_aliases(mapping: Path, hosts: set[str]) -> dict[str, str]:
    """Each collection appends to the file, so lines may repeat; they must not disagree."""
    lines = [
        (number, fields[0].casefold(), fields[1])
        for number, line in enumerate(read_text(mapping).splitlines(), start=1)
        if len(fields := _FIELD.findall(line.partition("#")[0])) >= 2
    ]
    firsts: dict[str, tuple[int, str]] = {}
    for number, host, alias in lines:
        if host in hosts and firsts.setdefault(host, (number, alias))[1] != alias:
            raise _conflict(mapping, firsts[host][0], number, f"{host} two folders")
    # The other host need not be in the table: its files may lie in that folder all the same.
    owners = {alias: (number, host) for host, (number, alias) in firsts.items()}
    for number, host, alias in lines:
        if alias in owners and owners[alias][1] != host:
            raise _conflict(mapping, owners[alias][0], number, f"the folder {alias} to two hosts")
    return {host: alias for host, (_, alias) in firsts.items()}


def _conflict(mapping: Path, one_line: int, other_line: int, what: str) -> AfterrunError:
    first, second = sorted((one_line, other_line))
    return AfterrunError(
        f"Lines {first} and {second} of {mapping} give {what}. "
        "Remove the line that is left from another collection."
    )

"""Where a run's ranks ran."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from sqlalchemy import Connection

from afterrun.report.parts import Cell, Marked
from afterrun.store.tables.profiles import profiling
from afterrun.store.tables.profiles import rank as rank_table
from afterrun.store.tables.runs import by_run, run_result

_LONGEST_PLAIN_HOST = 16


class Places:
    def __init__(self, connection: Connection, run_id: int) -> None:
        query = by_run(rank_table, *rank_table.c["rank", "is_read", "host", "device"])
        rows = connection.execute(query.where(run_result.c.run_id == run_id)).all()
        self.read: set[int] = {row.rank for row in rows if row.is_read}
        self.hosts: dict[int, str] = {row.rank: row.host for row in rows if row.host}
        self._labels = _labels(set(self.hosts.values()))
        self._devices: dict[int, int | None] = {row.rank: row.device for row in rows}
        size = by_run(profiling, profiling.c.least_world_size).where(run_result.c.run_id == run_id)
        self.is_whole_job = all(
            len(self.read) >= row.least_world_size for row in connection.execute(size)
        )

    def name(self, rank: int | None) -> str:
        """`rank 37 (node004, device 5)`."""
        if rank is None:
            return "an unknown rank"
        device = self._devices.get(rank)
        known = [self.hosts.get(rank), None if device is None else f"device {device}"]
        return f"rank {rank} ({', '.join(filter(None, known))})".removesuffix(" ()")

    def host(self, rank: int) -> str:
        """As an axis labels it. A rank whose host is not known stands for itself."""
        return self._labels[self.hosts[rank]] if rank in self.hosts else f"rank {rank}"

    def by_host(self, ranks: Iterable[int]) -> dict[str, list[int]]:
        """In the order given, so ranks that come worst first give hosts worst first."""
        grouped = defaultdict(list)
        for rank in ranks:
            grouped[self.host(rank)].append(rank)
        return dict(grouped)

    @property
    def noun(self) -> str:
        """What `by_host` groups by."""
        return "host" if self.hosts else "rank"


def _labels(hosts: set[str]) -> dict[str, str]:
    """Long names, such as those of pods, without the first and last words that all share."""
    words = {host: re.split(r"(?=[-._])", host) for host in hosts}
    if len(hosts) < 2 or max(map(len, hosts)) <= _LONGEST_PLAIN_HOST:
        return {host: host for host in hosts}
    first = _shared_length(words.values())
    last = _shared_length(own[first:][::-1] for own in words.values())
    return {
        host: "…" * (first > 0) + "".join(own[first : len(own) - last]) + "…" * (last > 0)
        for host, own in words.items()
    }


def _shared_length(names: Iterable[list[str]]) -> int:
    return sum(1 for _ in takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False)))


def slow_cell(name: str, is_slow: bool) -> Cell:
    return Marked(name, "slow", "A finding names it") if is_slow else name

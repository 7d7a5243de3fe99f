"""Where a run's ranks ran."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection

from afterrun.report.parts import Cell, Marked
from afterrun.store.tables.profiles import profiling
from afterrun.store.tables.profiles import rank as rank_table
from afterrun.store.tables.runs import by_run, run_result


class Places:
    def __init__(self, connection: Connection, run_id: int) -> None:
        query = by_run(rank_table, *rank_table.c["rank", "is_read", "host", "device"])
        rows = connection.execute(query.where(run_result.c.run_id == run_id)).all()
        self.read: set[int] = {row.rank for row in rows if row.is_read}
        self.hosts: dict[int, str] = {row.rank: row.host for row in rows if row.host}
        self._devices: dict[int, int | None] = {row.rank: row.device for row in rows}
        size = by_run(profiling, profiling.c.least_world_size).where(run_result.c.run_id == run_id)
        self.is_whole_job = all(
            len(self.read) >= row.least_world_size for row in connection.execute(size)
        )

    def name(self, rank: int | None, *, has_device: bool = True) -> str:
        """`rank 37 (node004, device 5)`."""
        if rank is None:
            return "an unknown rank"
        device = self._devices.get(rank) if has_device else None
        known = [self.hosts.get(rank), None if device is None else f"device {device}"]
        return f"rank {rank} ({', '.join(filter(None, known))})".removesuffix(" ()")

    def host(self, rank: int) -> str:
        """A rank whose host is not known stands for itself."""
        return self.hosts.get(rank) or f"rank {rank}"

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


def slow_cell(name: str, is_slow: bool) -> Cell:
    return Marked(name, "slow", "A finding names it") if is_slow else name

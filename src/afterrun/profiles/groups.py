"""Who is in which communication group, and at which position."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from afterrun.profiles.batch import Use
from afterrun.profiles.model import Group
from afterrun.profiles.shard import open_shard


class GroupRow(NamedTuple):
    group_key: str
    group_id: str | None
    parallel_name: str | None
    size: int | None


class MemberRow(NamedTuple):
    group_key: str
    rank: int
    group_position: int | None
    has_collectives: bool
    has_p2p: bool


@dataclass(frozen=True)
class Membership:
    """`ranks_at` maps the known positions to global ranks; `least_size` counts unknown ones too."""

    key: str | None
    described: Group | None
    uses: tuple[Use, ...]
    ranks_at: Mapping[int, int]
    least_size: int


def memberships(
    uses: Iterable[Use], described: Mapping[str, Group], world_size: int | None
) -> list[Membership]:
    """The groups that carried traffic."""
    by_group: dict[str | None, list[Use]] = defaultdict(list)
    for use in uses:
        by_group[use.group_key].append(use)
    return [
        _membership(key, described.get(key or ""), by_group[key], world_size)
        for key in sorted(by_group, key=lambda key: key or "")
    ]


def _membership(
    key: str | None, described: Group | None, uses: list[Use], world_size: int | None
) -> Membership:
    positions = [use.highest_position for use in uses if use.highest_position is not None]
    least_size = max(positions, default=-1) + 1
    if described and described.ranks:
        ranks_at = dict(enumerate(described.ranks))
    else:
        claims: dict[int, set[int]] = defaultdict(set)
        for use in uses:
            if use.own_position is not None:
                claims[use.own_position].add(use.rank)
        # Two ranks at one position are in different groups that the files do not tell apart.
        is_one_group = all(len(ranks) == 1 for ranks in claims.values())
        if key is None:  # links of all groups together: only the whole job's can be trusted
            size = max(world_size or 0, least_size, *(use.rank + 1 for use in uses))
            is_one_group = len(claims) == size and all(claims.get(n) == {n} for n in range(size))
        ranks_at = {position: min(ranks) for position, ranks in claims.items() if is_one_group}
        ranks_at |= _forced(ranks_at, least_size, world_size) if is_one_group else {}
    return Membership(key, described, tuple(uses), ranks_at, max(least_size, len(ranks_at)))


def _forced(ranks_at: Mapping[int, int], least_size: int, world_size: int | None) -> dict[int, int]:
    """Positions that only one rank can hold, given that ranks ascend with their positions."""
    anchors = [(-1, -1), *sorted(ranks_at.items())]
    if world_size:
        anchors.append((least_size, world_size))
    gaps = list(pairwise(anchors))
    if any(high - low < end - start for (start, low), (end, high) in gaps):
        return {}  # they do not ascend here, so nothing follows
    return {
        position: low + position - start
        for (start, low), (end, high) in gaps
        if high - low == end - start
        for position in range(start + 1, end)
    }


def group_rows(groups: Iterable[Membership]) -> tuple[list[GroupRow], list[MemberRow]]:
    rows, members = [], []
    for group in groups:
        if group.key is None:
            continue
        about = group.described or Group(group.key, None, None, ())
        rows.append(
            GroupRow(group.key, about.group_id, about.parallel_name, len(about.ranks) or None)
        )
        positions = {rank: position for position, rank in group.ranks_at.items()}
        used = {(use.rank, bool(use.is_p2p)) for use in group.uses}
        members += [
            MemberRow(
                group.key, rank, positions.get(rank), (rank, False) in used, (rank, True) in used
            )
            for rank in sorted({*positions, *(rank for rank, _ in used)})
        ]
    return rows, members


def name_link_ends(shard_path: Path, groups: Iterable[Membership]) -> int:
    """Turn a shard's positions into global ranks. Returns how many links keep an unknown end."""
    with open_shard(shard_path) as shard:
        present = {key for (key,) in shard.execute("SELECT DISTINCT group_key FROM link")}
        reporters = {rank for (rank,) in shard.execute("SELECT DISTINCT rank FROM link")}
        known = [group for group in groups if group.key in present]
        shard.execute("BEGIN")
        # `reporter` is -1 for what holds in the whole group; else a rank knows its own position.
        shard.execute(
            "CREATE TEMP TABLE member (group_key TEXT, position INTEGER, reporter INTEGER, rank,"
            " PRIMARY KEY (group_key, position, reporter)) WITHOUT ROWID"
        )
        for group in known:
            rows = [(position, -1, rank) for position, rank in group.ranks_at.items()] or [
                (use.own_position, use.rank, use.rank)
                for use in group.uses
                if use.own_position is not None and use.rank in reporters
            ]
            insert = "INSERT OR IGNORE INTO member VALUES (?, ?, ?, ?)"
            shard.executemany(insert, [(group.key or "", *row) for row in rows])
        rank_at = (
            "(SELECT member.rank FROM member WHERE member.group_key = coalesce(link.group_key, '')"
            " AND position = {}_position AND +reporter IN (-1, link.rank))"
        )
        shard.execute(
            f"UPDATE link SET src_rank = {rank_at.format('src')},"
            f" dst_rank = {rank_at.format('dst')}"
        )
        shard.execute("COMMIT")
        (unknown,) = shard.execute(
            "SELECT count(*) FROM (SELECT DISTINCT rank, group_key, src_position, dst_position"
            " FROM link WHERE src_rank IS NULL OR dst_rank IS NULL)"
        ).fetchone()
    return int(unknown)

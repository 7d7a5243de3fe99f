"""What both forms of `cluster_analysis_output/` share: member lists, and step rows."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Connection, select, union

from afterrun.profiles.ascend_records import STEP_COLUMNS
from afterrun.store.tables.profiles import (
    comm_group,
    group_member,
    link,
    op_series,
    rank,
    step_time,
)

Members = tuple[int, ...]


class GroupUse(NamedTuple):
    """A group, as used for collectives or for sends and receives."""

    group_key: str | None
    is_p2p: bool
    members: Members
    group_id: str
    parallel_name: str

    @property
    def family(self) -> str:
        return "p2p" if self.is_p2p else "collective"


class StepRow(NamedTuple):
    """Of one rank, or of one stage with each column's maximum. `values` follow STEP_COLUMNS."""

    step: int | None
    ranks: int | Members
    values: tuple[float | None, ...]
    parallel_indexes: tuple[int, int, int] | None


def group_uses(connection: Connection, result_id: int) -> list[GroupUse]:
    """Members are all those that the metadata lists; without it, the ranks that took part."""
    seen: dict[tuple[str | None, bool], list[int]] = defaultdict(list)
    uses = (
        select(*table.c["group_key", "is_p2p", "rank"]).where(table.c.result_id == result_id)
        for table in (op_series, link)
    )
    for key, is_p2p, member in connection.execute(
        union(*uses).order_by("is_p2p", "group_key", "rank")
    ):
        seen[key, is_p2p].append(member)
    listed: dict[str, list[int]] = defaultdict(list)
    members = select(group_member).where(group_member.c.result_id == result_id)
    for row in connection.execute(members.order_by(group_member.c.group_key, group_member.c.rank)):
        listed[row.group_key].append(row.rank)
    groups = select(comm_group).where(comm_group.c.result_id == result_id)
    about = {row.group_key: row for row in connection.execute(groups)}

    def use(key: str | None, is_p2p: bool) -> GroupUse:
        if (group := about.get(key)) is None:
            return GroupUse(key, is_p2p, tuple(seen[key, is_p2p]), "", "")
        ranks = listed[group.group_key] if group.size else seen[key, is_p2p]
        return GroupUse(key, is_p2p, tuple(ranks), group.group_id or "", group.parallel_name or "")

    return [use(*key) for key in seen]


def step_rows(connection: Connection, result_id: int, uses: list[GroupUse]) -> list[StepRow]:
    ranks = {
        r.rank: r for r in connection.execute(select(rank).where(rank.c.result_id == result_id))
    }
    times = select(step_time.c.step, step_time.c.rank, *step_time.c[tuple(STEP_COLUMNS)])
    times = times.where(step_time.c.result_id == result_id).order_by("step", "rank", "device")
    rows, by_stage = [], defaultdict(list)
    for step, number, *values in connection.execute(times):
        place = ranks[number]
        is_placed = place.dp_index is not None
        indexes = (place.dp_index, place.pp_index, place.tp_index) if is_placed else None
        rows.append(StepRow(step, number, tuple(values), indexes))
        by_stage[step, place.stage].append(values)
    if not any(use.is_p2p and use.parallel_name.lower().startswith("pp") for use in uses):
        return rows
    members: dict[int, list[int]] = defaultdict(list)
    for place in ranks.values():
        members[place.stage].append(place.rank)
    for (step, stage), stage_values in by_stage.items():
        if stage is not None:
            columns = (
                [v for v in column if v is not None] for column in zip(*stage_values, strict=True)
            )
            maxima = tuple(max(column, default=None) for column in columns)
            rows.append(StepRow(step, tuple(members[stage]), maxima, None))
    return rows

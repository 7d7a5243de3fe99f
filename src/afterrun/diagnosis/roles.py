"""Which ranks do the same work, and can therefore be compared: the pipeline stages."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select

from afterrun.diagnosis.operators import Series
from afterrun.diagnosis.robust import Floats, Ints, median
from afterrun.diagnosis.timings import Timings
from afterrun.store.tables.profiles import group_member


@dataclass(frozen=True)
class Roles:
    stage_of: Ints  # by column
    members: dict[int, Ints]  # stage -> columns
    is_known: bool  # if not, the job may have stages that nothing shows
    unplaced: frozenset[int] = frozenset()  # "stages" that are one rank of which nothing tells

    def peers(self, column: int) -> Ints:
        members = self.members[int(self.stage_of[column])]
        return np.asarray(members[members != column])

    def excess(self, values: Floats) -> Floats:
        """A matrix less, in each step, the median of each stage."""
        result = np.empty_like(values)
        for members in self.members.values():
            result[:, members] = values[:, members] - median(values[:, members], 1)[:, None]
        return result


def find_roles(
    connection: Connection, timings: Timings, steps: Mapping[int, Sequence[Series]]
) -> Roles:
    stages = [place.stage for place in timings.places]
    is_told = None not in stages
    unplaced = frozenset[int]()
    if not is_told:
        marks = _marks(connection, timings, _one_step_each(steps))
        numbers = {mark: number for number, mark in enumerate(dict.fromkeys(marks))}
        stages = [numbers[mark] for mark in marks]
        unplaced = frozenset(number for mark, number in numbers.items() if isinstance(mark, int))
    members = defaultdict(list)
    for column, stage in enumerate(stages):
        members[stage or 0].append(column)
    by_stage: dict[int, Ints] = {stage: np.array(members[stage]) for stage in sorted(members)}
    return Roles(np.array(stages), by_stage, is_told or bool(steps), unplaced)


def _one_step_each(steps: Mapping[int, Sequence[Series]]) -> list[Series]:
    """Of the fullest step, and for a rank that lacks it, of the next fullest."""
    chosen: list[Series] = []
    for series in sorted(steps.values(), key=len, reverse=True):
        served = {each.column for each in chosen}
        chosen += [each for each in series if each.column not in served]
    return chosen


def _marks(connection: Connection, timings: Timings, series: Sequence[Series]) -> list[Hashable]:
    """Something that the ranks of a stage share, from their groups alone.

    Ranks that exchange are in different stages. Collectives hold a stage together, unless they
    take in two ranks of one pipeline. A rank that cannot be placed gets its own column.
    """
    count = len(timings.places)
    exchanging: dict[str | None, set[int]] = defaultdict(set)
    gathering: dict[str | None, set[int]] = defaultdict(set)
    counts: list[Counter[str]] = [Counter() for _ in range(count)]
    for each in series:
        (exchanging if each.is_p2p else gathering)[each.group_key].add(each.column)
        if each.is_p2p or each.group_key is None:  # with no groups, only counts tell stages apart
            counts[each.column][each.op_kind] += each.op_count
    if not exchanging:
        return [()] * count
    parts = [group for group in gathering.values() if 1 < len(group) < count]
    # Exchanges in the group of the whole job do not show who is next to whom.
    pipelines = {
        key: group
        for key, group in exchanging.items()
        if key is not None and (len(group) < count or not gathering.keys() - exchanging.keys())
    }
    pipeline_of = _components(count, pipelines.values())
    within = [
        group
        for group in (parts or gathering.values())
        if len({pipeline_of[column] for column in group}) == len(group)
    ]
    positions = defaultdict(list)
    query = select(*group_member.c["group_key", "rank", "group_position"]).where(
        group_member.c.result_id == timings.result_id, group_member.c.has_p2p
    )
    for key, rank, position in connection.execute(query.order_by(group_member.c.group_position)):
        if key in pipelines:
            positions[rank].append(position)
    marks: list[Hashable] = [
        (component, tuple(positions[place.rank]), frozenset(kinds.items()))
        for component, place, kinds in zip(
            _components(count, within), timings.places, counts, strict=True
        )
    ]
    # A rank with no operators is of its neighbours' stage, if they agree.
    shown = sorted({each.column for each in series})
    for column in set(range(count)).difference(shown):
        at = bisect(shown, column)
        around = {marks[other] for other in shown[max(at - 1, 0) : at + 1]}
        is_between = 0 < at < len(shown) and len(around) == 1
        marks[column] = around.pop() if is_between else column
    return marks


def _components(count: int, groups: Iterable[set[int]]) -> list[int]:
    """For each column, one that stands for all that are joined to it through `groups`."""
    parent = list(range(count))

    def root(column: int) -> int:
        while parent[column] != column:
            parent[column] = parent[parent[column]]
            column = parent[column]
        return column

    for first, *others in groups:
        for other in others:
            parent[root(other)] = root(first)
    return list(map(root, range(count)))

"""Which process group an operator of a torch.profiler trace ran in."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from afterrun.core.findings import spans
from afterrun.core.limits import MAX_RANKS
from afterrun.profiles.model import Group
from afterrun.profiles.torch_records import Arguments, Distributed, GroupConfig, Thread
from afterrun.profiles.torch_timeline import GROUP_LABEL, Span, Track

_THREADS_PER_GLOO_GROUP = 2
_ROLES = {
    "undefined": None,
    "default_pg": "default_group",
    "data_parallel_group": "dp",
    "pipeline_model_parallel_group": "pp",
    "tensor_model_parallel_group": "tp",
}


class ProcessGroup(NamedTuple):
    described: Group
    members: tuple[int, ...]  # by position; empty if the trace does not list them all
    backends: str


class Groups:
    """The groups of one rank: those in the header, and those that its kernels name."""

    def __init__(self, distributed: Distributed) -> None:
        self._rank, self._world_size = distributed.rank, distributed.world_size
        self._configured = [self._group(config) for config in distributed.pg_config]
        self._by_name = {group.described.group_id: group for group in self._configured if group}
        self._others: dict[str, ProcessGroup | None] = {}

    @property
    def described(self) -> tuple[Group, ...]:
        groups = (*self._configured, *self._others.values())
        return tuple({g.described.key: g.described for g in groups if g}.values())

    def of_kernel(self, told: Arguments) -> ProcessGroup | None:
        if told.group_name is None and told.group_ranks is None:
            return _only(self._using("nccl"))
        if told.group_name is not None and (group := self._by_name.get(str(told.group_name))):
            return group
        if (key := f"{told.group_name} {told.group_ranks}") not in self._others:
            about = (told.group_role, "nccl", told.group_size, told.group_ranks)
            self._others[key] = self._group(GroupConfig(told.group_name, *about))
        return self._others[key]

    def of_gloo_threads(
        self, collectives: Sequence[Span], labels: Track
    ) -> dict[Thread, ProcessGroup | None]:
        """gloo names no group, but each group has two threads of its own, started in turn.

        A thread that had no work leaves no trace. Then only the job's own labels can tell.
        """
        groups, threads = self._using("gloo"), {span.thread for span in collectives}
        numbers = sorted(thread for thread in threads if isinstance(thread, int))
        is_only_group = len(groups) == 1 and len(numbers) < _THREADS_PER_GLOO_GROUP
        if is_only_group or len(numbers) == _THREADS_PER_GLOO_GROUP * len(groups):
            return {n: groups[i // _THREADS_PER_GLOO_GROUP] for i, n in enumerate(numbers)}
        labelled = defaultdict(set)
        for span in collectives:
            labelled[span.thread].add(self._labelled(labels.around(span.start_us)))
        return {thread: _only(list(seen)) for thread, seen in labelled.items()}

    def of_gloo_p2p(self, label: Span | None) -> ProcessGroup | None:
        return self._labelled(label) or _only(self._using("gloo"))

    def gloo_peer(self, group: ProcessGroup | None, position: int) -> int | None:
        """The rank at a position: in `group`, or else in every group that it could be."""
        candidates = [group] if group else self._using("gloo")
        if not all(candidate and candidate.members for candidate in candidates):
            return None
        peers = {rank for g in candidates if g for rank in g.members[position : position + 1]}
        peers.discard(self._rank)
        return peers.pop() if len(peers) == 1 else None

    def _labelled(self, label: Span | None) -> ProcessGroup | None:
        return self._by_name.get(label.name.removeprefix(GROUP_LABEL)) if label else None

    def _using(self, backend: str) -> list[ProcessGroup | None]:
        return [g for g in self._configured if not g or not g.backends or backend in g.backends]

    def _group(self, config: GroupConfig) -> ProcessGroup | None:
        listed = [int(number) for number in re.findall(r"\d{1,9}", str(config.ranks or ""))]
        if any(rank >= (self._world_size or MAX_RANKS) for rank in listed):
            raise ValueError(f"group {config.pg_name} lists a rank that the job does not have")
        if config.pg_size and config.pg_size == self._world_size:
            listed = listed if len(listed) == config.pg_size else list(range(config.pg_size))
        elif "..." in str(config.ranks):  # long lists are written without their middle
            return self._named(config, listed[:1], ())
        return self._named(config, listed[:1], tuple(listed))

    @staticmethod
    def _named(
        config: GroupConfig, first: list[int], members: tuple[int, ...]
    ) -> ProcessGroup | None:
        name = None if config.pg_name is None else str(config.pg_name)
        if not name and not members:
            return None
        # The groups that one split makes can share a name, but not their first member.
        key = "@".join(map(str, [name, *first])) if name else f"ranks {spans(members, MAX_RANKS)}"
        role = (config.pg_desc or "undefined").lower().removeprefix("mesh_")
        described = Group(key, name, _ROLES.get(role, role), tuple(sorted(set(members))))
        return ProcessGroup(described, members, config.backend_config)


def _only(groups: Sequence[ProcessGroup | None]) -> ProcessGroup | None:
    return groups[0] if len(groups) == 1 else None

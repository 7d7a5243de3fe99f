"""Steps of a night as a whole."""

from collections.abc import Sequence
from pathlib import Path

from afterrun.core.nights import JobNight
from afterrun.jobs import night, retention
from afterrun.jobs.resources import Resources
from afterrun.report import index
from afterrun.store.location import index_path
from afterrun.tasks.step import step


@step("find changed jobs")
def triage(root: Path, policy: night.Policy, resources: Resources) -> night.Triage:
    return night.triage(root, policy, resources)


@step("prune old runs")
def prune(store: Path, older_than_days: int) -> retention.Pruned:
    return retention.prune(store, older_than_days, keep_last=1)


@step("write index")
def write_index(store: Path, nights: Sequence[JobNight]) -> Path:
    index.write_index(store, nights, index_path(store))
    return index_path(store)

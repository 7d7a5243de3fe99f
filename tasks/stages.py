"""The steps of a job's stages. Units wait here, on a thread, for the pool to do their work."""

from collections.abc import Sequence
from pathlib import Path

from afterrun.core.findings import Finding
from afterrun.core.pool import Pool
from afterrun.core.scope import Scope
from afterrun.jobs import commands
from afterrun.jobs import work as steps
from afterrun.jobs.resources import Resources
from afterrun.jobs.work import Outcome, Work
from afterrun.profiles import batch
from afterrun.profiles import stage as profiles
from afterrun.profiles.batch import Batch, BatchRead
from afterrun.profiles.inputs import Roster
from afterrun.tasks.step import step


@step("convert legacy profile")
def convert_legacy(work: Work) -> Outcome:
    return steps.convert_legacy(work)


@step("pick captures")
def pick_captures(work: Work) -> Roster:
    return steps.pick_captures(work)


@step("plan reading")
def plan_reading(work: Work, roster: Roster) -> profiles.Plan | Outcome:
    return steps.plan_reading(work, roster)


@step("read ranks", "read {unit.title}")
def read_ranks(unit: Batch, pool: Pool) -> list[BatchRead]:
    return batch.salvage(unit, pool.run(batch.read_batch, unit), pool)


@step("combine ranks")
def combine_ranks(work: Work, plan: profiles.Plan, reads: Sequence[list[BatchRead]]) -> Outcome:
    return work.outcome("profiles", profiles.combine(plan, reads))


@step("check launch")
def check_launch(work: Work, roster: Roster | None) -> Outcome | None:
    return steps.check_launch(work, roster)


@step("convert legacy profile")
def convert_tree(
    source: Path, destination: Path, rank_table: Path | None, scope: Scope, resources: Resources
) -> Sequence[Finding]:
    return commands.convert(
        commands.plan_conversion(source, rank_table, scope), destination, resources
    )

"""The steps of verifying a partitioned graph."""

from collections.abc import Sequence

from afterrun.core.pool import Lost, Pool
from afterrun.jobs.work import Outcome, Work
from afterrun.partitions import stage
from afterrun.partitions.inputs import GraphInputs
from afterrun.tasks.step import step


@step("plan partitions")
def plan_partitions(work: Work, graph: GraphInputs) -> stage.Plan:
    return stage.plan(graph, work.new_folder(), work.pool)


@step("verify partition", "partition {unit.partition}")
def verify_partition(unit: stage.Unit, pool: Pool) -> stage.Verdict | Lost:
    return pool.run(stage.verify_partition, unit)


@step("check coverage")
def check_coverage(
    work: Work, plan: stage.Plan, verdicts: Sequence[stage.Verdict | Lost]
) -> Outcome:
    return work.outcome("partitions", stage.combine(plan, verdicts))

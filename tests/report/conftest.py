import shutil

import pytest

from afterrun.jobs import demo as example
from afterrun.jobs.commands import read_profiles
from afterrun.jobs.job import inspect_job
from afterrun.jobs.record import record
from afterrun.jobs.resources import Resources
from afterrun.jobs.work import check_launch, open_work
from afterrun.partitions import stage


@pytest.fixture(scope="session")
def _demo(tmp_path_factory):
    parent = tmp_path_factory.mktemp("demo")
    resources = Resources(parent / "demo.db", workers=1)
    with open_work(inspect_job(example.prepare(parent, resources)), resources) as work:
        outcomes, roster = read_profiles(work)
        plan = stage.plan(work.job.graph, work.new_folder(), work.pool)
        graph = stage.combine(plan, work.pool.map(stage.verify_partition, plan.units, ""))
        outcomes += [check_launch(work, roster), work.outcome("partitions", graph)]
        return resources.store, record(resources.store, work.job, outcomes)


@pytest.fixture
def demo(_demo, tmp_path):
    """The test's own copy of the demo's store, and the demo's run. Made with no Prefect."""
    store, run = _demo
    return shutil.copy(store, tmp_path / "demo.db"), run

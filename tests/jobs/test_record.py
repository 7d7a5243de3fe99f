"""What is kept from run to run, and what must not be."""

import shutil
from dataclasses import replace

import pytest

from afterrun.core.errors import AfterrunError, DeniedFileError
from afterrun.core.pool import Lost, Pool
from afterrun.jobs.commands import read_profiles
from afterrun.jobs.job import inspect_job, open_job
from afterrun.jobs.one_stage import profiles_only
from afterrun.jobs.record import record, settled_runs
from afterrun.jobs.resources import Resources
from afterrun.jobs.retention import prune
from afterrun.jobs.work import Work, check_launch
from afterrun.profiles import ascend_json
from afterrun.profiles.batch import read_batch
from afterrun.simulate.ascend import write_job
from tests.support import OUTPUT, SMALL, column, edit_json, load_profiles, rows


class Here(Pool):
    """Runs units in this process, and loses those for which `is_lost` holds."""

    def __init__(self, is_lost=lambda function, unit: False):
        super().__init__(1)
        self.is_lost = is_lost

    def run(self, function, unit):
        return Lost("its worker died") if self.is_lost(function, unit) else function(unit)

    def stream(self, function, units, label):
        return (self.run(function, unit) for unit in units)


def losing_rank(rank):
    return Here(lambda function, unit: function is read_batch and rank in unit.captures)


@pytest.fixture
def run(store, tmp_path_factory):
    """The whole job, as the flow does it."""

    def whole(folder, pool=None, force=False):
        job = inspect_job(folder)
        work = Work(
            job, Resources(store, force=force), pool or Here(), tmp_path_factory.mktemp("s")
        )
        outcomes, roster = read_profiles(work)
        return record(store, job, [*outcomes, *filter(None, [check_launch(work, roster)])])

    return whole


def test_a_lost_rank_fails_alone_and_is_tried_again(tmp_path, run, store):
    write_job(tmp_path, SMALL)
    (lost,) = (it for it in run(tmp_path, losing_rank(3)).findings if it.severity == "error")
    assert (lost.code, lost.subject) == ("worker-lost", {"rank": 3})
    assert column(store, "SELECT rank FROM ranks WHERE NOT is_read") == [3]
    job = inspect_job(tmp_path)
    assert settled_runs(store, {job.state.digest: job.identity}) == {}
    assert (run(tmp_path).status, column(store, "SELECT count(*) FROM step_time")) == ("ok", [16])


def test_a_mishap_does_not_spoil_the_result_of_an_earlier_run(tmp_path, run, store):
    write_job(tmp_path, SMALL)
    run(tmp_path)
    (tmp_path / "launch.env").write_text("HCCL_BUFFSIZE=100")
    run(tmp_path, losing_rank(3), force=True)
    assert rows(store, "SELECT run_id, count(*) FROM step_times GROUP BY 1") == [(1, 16), (2, 14)]


def test_a_file_that_was_denied_is_tried_again(tmp_path, run, monkeypatch):
    def deny(path, *_, **__):
        raise DeniedFileError(path, "permission denied")

    write_job(tmp_path, SMALL)
    with monkeypatch.context() as patch:
        patch.setattr(ascend_json, "read_links", deny)
        assert run(tmp_path).status == "failed"
    assert run(tmp_path).status == "ok"


def test_an_analysis_of_the_profiles_does_not_stand_for_the_whole_job(tmp_path, run, store):
    for capture in write_job(tmp_path, SMALL).values():
        recorded = {"ENV_VARIABLES": {"HCCL_RDMA_SL": "banana"}}
        edit_json(capture / "profiler_metadata.json", lambda it, new=recorded: it.update(new))
    assert load_profiles(tmp_path, Here(), store).run.status == "ok"
    assert profiles_only(open_job(tmp_path)).state != inspect_job(tmp_path).state
    assert run(tmp_path).status == "failed"


def test_a_stage_that_could_not_start_is_not_kept_as_a_result(tmp_path, run, store):
    shutil.rmtree(write_job(tmp_path, SMALL, ranks=[0])[0] / OUTPUT)
    (tmp_path / "launch.env").write_text("HCCL_BUFFSIZE=100")
    assert run(tmp_path).status == "warning"
    with pytest.raises(AfterrunError, match="not been parsed"):
        load_profiles(tmp_path, Here(), store)


def test_a_rank_that_lacks_a_step_is_told(tmp_path, run):
    write_job(tmp_path, SMALL, ranks=range(7))
    write_job(tmp_path, replace(SMALL, steps=1), ranks=[7])
    (finding,) = (it for it in run(tmp_path).findings if it.code == "incomplete-capture")
    assert finding.subject == {"ranks": [7]}


def test_pruning_spares_the_last_whole_profile_whatever_came_after(tmp_path, run, store):
    write_job(tmp_path, SMALL)
    run(tmp_path)
    load_profiles(tmp_path, Here(), store, ranks=(0,))
    load_profiles(tmp_path, Here(), store, ranks=(1,))
    assert prune(store, keep_last=1).run_ids == [2]

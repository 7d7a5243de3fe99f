"""Ranks that lack what others have must neither be blamed for it nor pass for checked."""

import pytest

from afterrun.diagnosis.summary import rank_summaries
from afterrun.jobs.commands import analyze
from afterrun.jobs.resources import Resources
from afterrun.profiles.inputs import Selection
from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario
from afterrun.store import database
from tests.diagnosis.helpers import (
    analysed,
    check_of,
    coded,
    op_rows,
    slow_ranks,
    steady,
    stored,
    timed_rows,
    true_cost_ms,
)

SLOW = Scenario(slow_ranks={5: 1.4})


def without(tmp_path, rank, name):
    capture = write_job(tmp_path / "job", SLOW, has_metadata=False)[rank]
    next(capture.rglob(name)).unlink()
    return analyze(tmp_path / "job", Resources(tmp_path / "store.db", workers=1))


def waiting_ms(store, rows):
    run = stored(store, rows)
    assert not run.findings
    with database.reading(store) as connection:
        return [rank.waiting_ms for rank in rank_summaries(connection, run.run_id)]


def test_a_rank_with_no_operators_takes_the_stage_of_its_neighbours(tmp_path):
    run = without(tmp_path, 5, "communication.json")
    assert slow_ranks(run) == [5]
    assert not coded(run, "stage-imbalance")


def test_a_rank_that_cannot_be_placed_is_no_stage(tmp_path):
    run = without(tmp_path, 4, "communication.json")
    assert check_of(run, "stage balance").note == "2 of 2 stages have times"
    assert check_of(run, "the speed of rank 4")[1:] == (False, "no peer")


def test_a_rank_with_no_times_is_listed_as_not_judged(tmp_path):
    run = without(tmp_path, 5, "step_trace_time.csv")
    assert check_of(run, "the speed of rank 5")[1:] == (False, "no times")


def test_captures_that_begin_at_different_operators_are_matched_by_counter(tmp_path):
    ops = [
        (rank, None, "world", "allreduce", 30.0 * n, (2.0, 20.0)[n % 2], {"sequence": n})
        for rank, first in enumerate((0, 1, 0, 0))
        for n in range(first, first + 20)
    ]
    rows = timed_rows(steady(1, 1, 1, 1)) | {"step_time": []} | op_rows(ops)
    assert waiting_ms(tmp_path / "store.db", rows) == [0] * 4


def test_no_one_waits_for_an_operator_with_no_duration(tmp_path):
    ops = [
        (rank, step, "world", "allreduce", 120.0 * step + 100, 0.0 if rank == 1 else 15.0)
        for rank in range(4)
        for step in range(5)
    ]
    rows = timed_rows(steady(*[100] * 4)) | op_rows(ops)
    assert not any(waiting_ms(tmp_path / "store.db", rows))


def test_receives_with_no_partner_wait_as_long_as_the_profiler_says(tmp_path):
    rows = op_rows([(rank, 0, None, "receive", None, 15.0) for rank in range(2)])
    rows["op_series"] = [series | {"wait_ms": 12.0} for series in rows["op_series"]]
    met = op_rows([(rank, 0, "world", "allreduce", None, 5.0) for rank in range(2)])
    for table, own in met.items():
        rows[table] += [row | {"series": row["series"] + 2} for row in own]
    rows |= timed_rows([[100, 100]])
    assert waiting_ms(tmp_path / "store.db", rows) == pytest.approx([15 * 12 / 20] * 2)


def test_with_no_operators_the_cost_is_a_range_that_allows_for_bubbles(tmp_path):
    job = Scenario(dp=4, slow_ranks={5: 1.4})
    (finding,) = analysed(tmp_path, job, Selection("communication_matrix")).findings
    assert "an estimated" in finding.message
    assert finding.cost_ms[0] < true_cost_ms(job) < finding.cost_ms[1]

from dataclasses import replace
from statistics import fmean

import pytest

from afterrun.diagnosis.thresholds import Thresholds
from afterrun.simulate.scenario import Scenario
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

SLOW = Scenario(slow_ranks={5: 1.2})


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (SLOW, {"form": "db"}),
        (replace(SLOW, steps=1, clock_skew_s=300), {}),
        (replace(SLOW, tp=2, dp=1, pp=4, stage_load={1: 1.1}), {"has_metadata": False}),
        (replace(SLOW, tp=1, dp=2, pp=4, batches_p2p=False), {"has_metadata": False}),
        (replace(SLOW, dp=4), {"ranks": [*range(3), *range(4, 16)]}),
        (Scenario(late_ms={5: 1.0}, steps=2, spike_share=0.02), {}),
        (Scenario(late_once_ms={5: 30.0}, steps=1), {}),
    ],
)
def test_names_the_origin_alone_and_prices_it(tmp_path, job, options):
    run = analysed(tmp_path, job, **options)
    (finding,) = coded(run, "slow-rank")
    assert finding.subject == {"rank": 5, "host": "node000", "device": 5, "cause": "computing"}
    assert fmean(finding.cost_ms) == pytest.approx(true_cost_ms(job), rel=0.1)
    assert not coded(run, "slow-link")


@pytest.mark.parametrize(
    "job",
    [
        Scenario(steps=5),
        Scenario(steps=1, noise=0.1, batches_p2p=False),
        Scenario(tp=1, dp=8, pp=1, overlaps_gradients=True, start_error_ms=2),
    ],
)
def test_a_healthy_job_gets_no_finding(tmp_path, job):
    assert analysed(tmp_path, job).findings == ()


@pytest.mark.parametrize("tp", [1, 2])
def test_waiting_that_overlaps_computation_is_counted_once(tmp_path, tp):
    job = replace(SLOW, tp=tp, dp=8 // tp, pp=1, overlaps_gradients=True, buckets=6, layer_ms=8.0)
    (finding,) = coded(analysed(tmp_path, job), "slow-rank")
    assert fmean(finding.cost_ms) == pytest.approx(true_cost_ms(job), rel=0.1)


def test_tells_idling_from_computing(tmp_path):
    (finding,) = coded(analysed(tmp_path, replace(SLOW, slow_in="free")), "slow-rank")
    assert finding.subject["cause"] == "idle"
    assert "data loading" in finding.advice


def test_two_slow_ranks_do_not_hide_each_other(tmp_path):
    job = Scenario(dp=4, pp=1, slow_ranks={1: 1.2, 6: 1.2})
    findings = coded(analysed(tmp_path, job), "slow-rank")
    assert sorted(finding.subject["rank"] for finding in findings) == [1, 6]
    alone_ms = true_cost_ms(replace(job, slow_ranks={1: 1.2}))
    assert [fmean(it.cost_ms) for it in findings] == pytest.approx([alone_ms] * 2, rel=0.1)


def test_names_a_host_that_is_half_of_the_job(tmp_path):
    job = Scenario(tp=4, pp=1, devices_per_host=4, slow_ranks=dict.fromkeys(range(4, 8), 1.15))
    run = analysed(tmp_path, job)
    assert slow_ranks(run) == [4, 5, 6, 7]
    assert coded(run, "slow-host")[0].subject["host"] == "node001"


def test_a_rank_with_slack_costs_from_nothing(tmp_path):
    job = Scenario(pp=2, microbatches=16, layers=2, stage_load={1: 2}, slow_ranks={0: 1.15})
    (finding,) = coded(analysed(tmp_path, job), "slow-rank")
    assert finding.cost_ms[0] <= true_cost_ms(job) <= finding.cost_ms[1]
    assert finding.cost_ms[0] < finding.cost_ms[1] / 4


def test_says_what_to_capture_when_no_rank_has_a_peer(tmp_path):
    run = analysed(tmp_path, SLOW, ranks=[0, 5])
    assert not slow_ranks(run)
    assert not check_of(run, "slow ranks").is_made


def test_step_times_alone_can_name_a_rank(tmp_path):
    run = stored(tmp_path / "s.db", timed_rows(steady(80, 80, 90, 80)))
    assert slow_ranks(run) == [2]
    assert fmean(run.findings[0].cost_ms) == pytest.approx(10, rel=0.05)


def test_the_cost_threshold_is_obeyed(tmp_path):
    rows, thresholds = timed_rows(steady(80, 80, 90, 80)), Thresholds(min_cost_percent=20)
    assert not stored(tmp_path / "s.db", rows, thresholds=thresholds).findings


def test_one_step_of_two_ranks_is_too_little_for_a_small_difference(tmp_path):
    run = stored(tmp_path / "s.db", timed_rows([[80, 83]]))
    assert not run.findings
    assert "capture 5 steps" in check_of(run, "slow ranks").note


def test_a_block_of_busy_ranks_may_be_a_stage_if_nothing_tells(tmp_path):
    run = stored(tmp_path / "s.db", timed_rows(steady(80, 80, 120, 120)))
    assert [finding.code for finding in run.findings] == ["stage-imbalance"]
    assert not check_of(run, "slow ranks").is_made


def test_the_busiest_of_several_devices_stands_for_its_rank(tmp_path):
    rows = timed_rows(steady(80, 80, 90, 80))
    rows["step_time"] += timed_rows(steady(80, 80, 60, 90))["step_time"][2::4]
    assert slow_ranks(stored(tmp_path / "s.db", rows)) == [2]


def _pairs_on_a_timetable(has_starts):
    """Operators begin on a fixed timetable, and only rank 2's partners feel that it is late."""
    for step in range(3):
        for index in range(20):
            for rank in range(8):
                group = f"tp{rank // 2}" if index % 2 else f"dp{rank % 4}"
                is_held_up = rank == (3 if index % 2 else 6)
                start_ms = 100 * step + 5 * index + (rank == 2) if has_starts else None
                yield rank, step, group, "allreduce", start_ms, 1 + is_held_up + index / 1000


@pytest.mark.parametrize("has_starts", [True, False])
def test_times_that_do_not_chain_still_show_the_rank(tmp_path, has_starts):
    rows = timed_rows(steady(60, 60, 80, *[60] * 5, steps=3))
    run = stored(tmp_path / "s.db", rows | op_rows(_pairs_on_a_timetable(has_starts)))
    assert slow_ranks(run) == [2]
    assert run.findings[0].cost_ms[1] == pytest.approx(20, rel=0.1)


def test_durations_alone_show_the_rank_that_never_waits(tmp_path):
    rows = timed_rows(steady(*[60] * 8)) | {"step_time": []}
    assert slow_ranks(stored(tmp_path / "s.db", rows | op_rows(_pairs_on_a_timetable(False)))) == [
        2
    ]


def test_an_idle_rank_that_no_one_waits_for_is_not_slow(tmp_path):
    rows = timed_rows(steady(60, 60, 60, 60), idle_ms=[5, 5, 25, 5])
    ops = [(r, s, "world", "allreduce", 100 * s + 80, 1.0) for r in range(4) for s in range(5)]
    assert not slow_ranks(stored(tmp_path / "s.db", rows | op_rows(ops)))


def test_a_hiccup_on_another_rank_does_not_hide_a_slow_one(tmp_path):
    job = Scenario(tp=8, dp=1, pp=1, steps=1, microbatches=4, layers=2, layer_ms=1.0, noise=0.005)
    # With this seed, rank 0 loses 2.5% of the step in one spot.
    job = replace(
        job, seed=40691, spike_share=0.02, buckets=6, slow_in="free", slow_ranks={4: 1.069}
    )
    assert slow_ranks(analysed(tmp_path, job)) == [4]

import shutil
from dataclasses import replace

import pytest

from afterrun.diagnosis.listing import stored_runs
from afterrun.diagnosis.nights import job_nights, job_of
from afterrun.diagnosis.offenders import repeat_offenders
from afterrun.diagnosis.summary import figures_side_by_side
from afterrun.diagnosis.thresholds import Thresholds
from afterrun.jobs.commands import analyze
from afterrun.jobs.resources import Resources
from afterrun.profiles.inputs import Selection
from afterrun.report.page import write_report
from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario
from afterrun.store import database, runs
from afterrun.store.location import report_path
from tests.diagnosis.helpers import (
    analysed,
    check_of,
    coded,
    link_row,
    op_rows,
    steady,
    stored,
    timed_rows,
)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


def night(day, computing_ms=80, **options):
    return timed_rows(steady(*[computing_ms] * 4), day, **options)


def variable(value):
    return {
        "launch_variable": [
            {"name": "HCCL_BUFFSIZE", "value": value, "is_default": False, "source": "env"}
        ]
    }


def test_a_regression_says_what_changed(store):
    for day, ms in enumerate((80, 81, 79)):
        assert not stored(store, night(day, ms) | variable("200")).findings
    (finding,) = stored(store, night(3, 100, host="spare") | variable("16")).findings
    assert finding.code == "regression"
    assert "step time up 20%" in finding.message
    assert "HCCL_BUFFSIZE: 200 -> 16; hosts of ranks 0-3: node -> spare" in finding.message
    assert finding.cost_ms == pytest.approx((19, 21))


@pytest.mark.parametrize(
    "tonight",
    [
        night(9, 83),
        night(9, 60),
        night(9, 100, is_filtered=True),
        night(9, 100, layout='{"data_parallel_size": 4}'),
        timed_rows(steady(100, 100), 9, least_world_size=4),
        night(-1, 100),
    ],
    ids=["a little", "faster", "filtered", "other layout", "other ranks", "an older night"],
)
def test_what_is_no_regression(store, tonight):
    for day in range(3):
        stored(store, night(day))
    assert not stored(store, tonight).findings


def test_a_job_that_always_varies_gets_more_room(store):
    for day, ms in enumerate((80, 95, 70, 90, 75)):
        stored(store, night(day, ms))
    assert not stored(store, night(5, 100)).findings


def test_one_bad_night_excuses_no_later_one(store):
    for day, ms in enumerate((80, 130, 80, 81)):
        stored(store, night(day, ms))
    (finding,) = stored(store, night(4, 110)).findings
    assert finding.message.startswith("Slower than on 3 earlier nights: step time up 30%")
    assert finding.cost_ms == pytest.approx((29, 30))


@pytest.mark.parametrize("nights_ms", [(80, 105, 145), (80, 80, 105, 105, 145), (80, 95, 110, 160)])
def test_a_job_that_keeps_getting_worse_does_not_pass_for_a_noisy_one(store, nights_ms):
    for day, ms in enumerate(nights_ms):
        run = stored(store, night(day, ms))
    assert coded(run, "regression")


def test_a_night_with_no_step_times_has_no_verdict_on_step_time(store):
    links = {"link": [link_row(n, n ^ 1, 200, 20) for n in range(4)]}
    stored(store, night(0) | links)
    ops = op_rows([(n, 0, "world", "allreduce", 0.0, 10.0) for n in range(4)])
    run = stored(store, night(1) | links | ops | {"step_time": []})
    assert not check_of(run, "step time against earlier nights").is_made


def test_a_lasting_regression_keeps_its_cause(store):
    for day in range(4):
        stored(store, night(day) | variable("200"))
    stored(store, night(4, 110) | variable("16"))
    (finding,) = stored(store, night(5, 109) | variable("16")).findings
    assert "for 2 nights. Changed since run 4: HCCL_BUFFSIZE: 200 -> 16" in finding.message


def test_a_night_keeps_the_settings_that_any_of_its_analyses_recorded(store):
    stored(store, night(0) | variable("200"))
    stored(store, night(0))
    (finding,) = stored(store, night(1, 110) | variable("16")).findings
    assert "HCCL_BUFFSIZE: 200 -> 16" in finding.message


def dated(day, **options):
    return Scenario(seed=day, started_at_s=Scenario().started_at_s + 86_400 * day, **options)


def nights_in(store):
    with database.reading(store) as connection:
        return job_nights(connection, 1)


@pytest.mark.parametrize("lost", ["capture", "step_trace_time.csv", "profiler_info_7.json"])
def test_a_mended_night_replaces_the_damaged_one(tmp_path, store, lost):
    def analysis(folder):
        return analyze(tmp_path / folder, Resources(store, workers=1), "job")

    write_job(tmp_path / "usual", dated(0))
    analysis("usual")
    captures = write_job(tmp_path / "slow", dated(1, slow_ranks={5: 1.4}))
    shutil.copytree(tmp_path / "slow", tmp_path / "mended")
    if lost == "capture":
        shutil.rmtree(captures[7])
    else:
        next(captures[7].rglob(lost)).unlink()
    assert coded(analysis("slow"), "slow-rank")
    mended = analysis("mended")
    assert sorted(finding.code for finding in mended.findings) == ["regression", "slow-rank"]
    assert [each.run_ids for each in nights_in(store)] == [(1,), (2, 3)]


def test_the_parts_of_a_profiling_and_the_whole_are_one_night(tmp_path, store):
    for ranks in (range(4), range(4, 8), range(8)):
        analysed(tmp_path, dated(0), name="job", ranks=ranks)
    assert [(each.run_id, each.rank_count) for each in nights_in(store)] == [(3, 8)]


def test_captures_of_one_date_but_with_other_times_are_two_nights(tmp_path, store):
    analysed(tmp_path, dated(0), name="job")
    assert coded(analysed(tmp_path, dated(0, layer_ms=3.0), name="job"), "regression")


def test_a_narrower_analysis_does_not_stand_for_the_night(store):
    stored(store, slow_night(0, 2) | {"link": [link_row(n, n ^ 1, 200, 20) for n in range(4)]})
    stored(store, night(0))
    (only,) = nights_in(store)
    assert (only.run_id, str(*only.culprits)) == (1, "rank 2")


def test_a_culprit_that_a_later_analysis_cleared_is_no_offender(store):
    stored(store, slow_night(0, 2))
    stored(store, slow_night(0, 2), thresholds=Thresholds(min_excess_percent=50))
    assert not coded(stored(store, slow_night(1, 2)), "repeat-offender")


def test_an_older_night_that_comes_later_revises_the_newer(tmp_path, store):
    newest = analysed(tmp_path, dated(1, stage_load={0: 1.3, 1: 1.3}), name="job")
    assert newest.status == "ok"
    report = report_path(store, newest.run_id)
    write_report(store, newest.run_id, report)
    analysed(tmp_path, dated(0), name="job")
    assert "Slower than on 1 earlier night" in report.read_text()
    with database.reading(store) as connection:
        revised = runs.load_run(connection, newest.run_id)
        assert [each.is_superseded for each in stored_runs(connection)] == [False, True]
    assert [finding.code for finding in revised.findings] == ["regression"]
    assert (revised.status, revised.analysed_at) == ("warning", newest.analysed_at)


@pytest.mark.parametrize(("size_mb", "is_compared"), [(151, True), (600, False)])
def test_links_are_followed_while_their_traffic_is_similar(store, size_mb, is_compared):
    for day, traffic in enumerate(((149, 20), (size_mb, 10))):
        run = stored(store, night(day) | {"link": [link_row(n, n ^ 1, *traffic) for n in range(4)]})
    assert bool(coded(run, "regression")) == is_compared
    with database.reading(store) as connection:
        pairs = [it for it in figures_side_by_side(connection, 1, 2) if it.unit == "GB/s"]
    assert [it.change_percent for it in pairs] == ([-50] if is_compared else [None, None])


def test_jobs_of_one_name_share_no_history(store):
    stored(store, night(0), job="job#1")
    assert not check_of(stored(store, night(1, 120), job="job#2"), "earlier nights").is_made


def test_the_same_captures_are_one_night_even_with_no_date(store):
    for digest, ms in (("a", 80), ("b", 120)):
        stored(store, night(0, ms, digest=digest, captured_at=None))
    again = stored(store, night(0, 80, digest="a", captured_at=None))
    assert not check_of(again, "earlier nights").is_made
    with database.reading(store) as connection:
        nights = job_nights(connection, job_of(connection, again.run_id))
    assert [(each.digest, each.run_id) for each in nights] == [("a", 3), ("b", 2)]


def test_a_class_of_links_can_regress_alone(store):
    for day, gb_s in enumerate((20, 20.2, 12)):
        run = stored(
            store, night(day) | {"link": [link_row(n, n ^ 1, 200, gb_s) for n in range(4)]}
        )
    assert run.findings[0].subject["figures"] == ["HCCS allreduce links (200 MB)"]


def test_a_stage_can_regress_alone(store):
    for day, ms in enumerate((70, 70, 79)):
        run = stored(store, timed_rows(steady(ms, ms, 80, 80), day, stages=[0, 0, 1, 1]))
    assert run.findings[0].subject["figures"] == ["work of stage 0"]


def test_simulated_nights_in_other_modes_and_with_other_ranks(tmp_path):
    def tonight(day, job, selection=None, **options):
        job = replace(job, seed=day, started_at_s=job.started_at_s + 86_400 * day)
        return coded(analysed(tmp_path, job, selection, "nightly", **options), "regression")

    job = Scenario(stage_load={1: 1.5})
    assert not tonight(0, job, ranks=range(4))
    assert not tonight(1, job, Selection(mode="communication_matrix"))
    (finding,) = tonight(2, replace(job, slow_ranks={5: 1.3}))
    assert "Newly slow: rank 5" in finding.message


def slow_night(day, rank, **options):
    return timed_rows(steady(*(95 if n == rank else 80 for n in range(4))), day, **options)


def test_a_device_that_is_slow_in_two_jobs_is_a_repeat_offender(store):
    for job in ("one", "a copy of one"):
        assert not coded(stored(store, slow_night(0, 2), job), "repeat-offender")
    assert not coded(stored(store, slow_night(1, 2, host="other"), "two"), "repeat-offender")
    (finding,) = coded(stored(store, slow_night(2, 2), "three"), "repeat-offender")
    assert finding.subject == {"host": "node", "device": 2, "nights": 2}


def test_two_jobs_of_one_name_count_as_two(store):
    stored(store, slow_night(0, 2), "gpt#alice")
    (finding,) = coded(stored(store, slow_night(1, 2), "gpt#bob"), "repeat-offender")
    assert "in 2 jobs" in finding.message


def test_a_host_answers_for_its_different_devices(store):
    stored(store, slow_night(0, 1))
    (finding,) = coded(stored(store, slow_night(1, 2)), "repeat-offender")
    assert finding.subject == {"host": "node", "nights": 2}


def test_a_rank_with_no_host_repeats_only_within_its_job(store):
    for day, job in enumerate(("one", "two", "two")):
        run = stored(store, slow_night(day, 2, host=None), job)
        assert len(coded(run, "repeat-offender")) == (day == 2)


def test_a_link_repeats_in_either_direction(store):
    for day in range(2):
        links = [link_row(n, n ^ 1, 200, 4 if n == day else 20) for n in range(4)]
        stored(store, night(day) | {"link": links})
    with database.reading(store) as connection:
        (offender,) = repeat_offenders(connection)
    assert offender.name == "between node device 0 and node device 1"

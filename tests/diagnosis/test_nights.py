from dataclasses import replace

import pytest

from afterrun.diagnosis.nights import job_nights, job_of
from afterrun.diagnosis.offenders import repeat_offenders
from afterrun.profiles.inputs import Selection
from afterrun.simulate.scenario import Scenario
from afterrun.store import database
from tests.diagnosis.helpers import analysed, check_of, coded, link_row, steady, stored, timed_rows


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

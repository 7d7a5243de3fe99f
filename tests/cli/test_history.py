import json

import pytest

from afterrun.cli.app import run
from tests.diagnosis.helpers import steady, stored, timed_rows


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("history") / "store.db"
    slow = steady(80, 80, 100, 80)
    for rows in (
        timed_rows(steady(80, 80, 80, 80), 0),
        timed_rows(slow, 1, host="spare\x1b[2J"),
        timed_rows(slow, 1, host="spare\x1b[2J"),
        timed_rows(slow, 2, host="spare\x1b[2J"),
    ):
        stored(path, rows, "llama#1")
    stored(path, timed_rows(steady(50, 50), 7), "llama#2")
    return path


@pytest.fixture
def call(store, capsys):
    def called(*arguments, status=0):
        assert run([*arguments, "--store", str(store)]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return called


def test_lists_all_jobs_and_the_repeat_offenders(call):
    result = call("history", "--json")
    assert [[it["run_id"] for it in job["runs"]] for job in result["jobs"]] == [[1, 2, 3, 4], [5]]
    assert [offender["night_count"] for offender in result["repeat_offenders"]] == [2]
    assert "device 2 of spare\\x1b[2J" in call("history")


def test_shows_each_job_of_a_name_with_its_nights(call):
    first, second = call("history", "llama", "--json")["jobs"]
    assert [night["run_id"] for night in first["nights"]] == [1, 3, 4]
    assert [len(night["changes"]) for night in first["nights"]] == [0, 1, 0]
    assert first["nights"][1]["culprits"] == ["rank 2"]
    assert second["nights"][0]["step_ms"] == pytest.approx(70, abs=0.3)
    text = call("history", "llama")
    assert "3 nights in 4 runs" in text
    assert "hosts of ranks 0-3: node -> spare" in text
    assert "\x1b" not in text


def test_a_folder_picks_one_job_and_last_shortens_it(call):
    (job,) = call("history", "/jobs/llama#1", "--last", "2", "--json")["jobs"]
    assert [(night["run_id"], len(night["changes"])) for night in job["nights"]] == [(3, 1), (4, 0)]


def test_compares_two_runs(call):
    result = call("compare", "1", "4", "--json")
    assert result["figures"][0]["figure"] == "step time"
    assert result["figures"][0]["change_percent"] == pytest.approx(20, abs=0.2)
    assert [change["what"] for change in result["changes"]] == ["hosts of ranks 0-3"]
    assert "Only in run 4:\n  slow-rank: Rank 2" in call("compare", "1", "4")
    assert "ranks in the job" in call("compare", "1", "5")


def test_unknown_names_are_refused_with_the_way_on(call):
    assert "It has: llama." in call("history", "lama", status=2)
    assert "no run 9" in call("compare", "1", "9", status=2)

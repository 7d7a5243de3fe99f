import re

from afterrun.core.codes import NOT_CHECKED, UNREADABLE_FILE
from afterrun.core.nights import JobNight
from afterrun.core.results import Check
from afterrun.diagnosis.codes import SLOW_RANK
from afterrun.jobs import commands
from afterrun.jobs.resources import Resources
from afterrun.report.index import write_index
from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario
from afterrun.store.location import index_path, report_path
from tests.report.making import Page, report, report_of


def index(store, nights):
    write_index(store, nights, index_path(store))
    return Page(index_path(store))


def test_jobs_come_worst_first_and_link_to_the_reports_that_exist(tmp_path):
    store = tmp_path / "store.db"
    dear = SLOW_RANK("Minor.", cost_ms=(1, 2)), SLOW_RANK("Dear.", cost_ms=(80, 90))
    nights = [
        JobNight("sound", "/a", 1, (), True, "unchanged"),
        JobNight("cheap", "/b", 2, (SLOW_RANK("Cheap.", cost_ms=(5, 6)),)),
        JobNight("empty", "/c", None, (NOT_CHECKED("No job.", advice="Wait."),), True, "no input"),
        JobNight("dear", "/d", 3, dear),
        JobNight("caf\udce9", "/e", None, (UNREADABLE_FILE("Broken.", advice="Mend it."),)),
    ]
    for run_id in (2, 3):
        report_path(store, run_id).touch()
    page = index(store, nights)

    assert page.rows("jobs")[1:] == [
        ["failed", "caf\\udce9 1 error", "Broken. Next: Mend it.", ""],
        ["warning", "dear 2 warnings", "Dear.", "80\N{EN DASH}90"],
        ["warning", "cheap 1 warning", "Cheap.", "5\N{EN DASH}6"],
        ["warning", "empty 1 warning", "No job. Next: Wait. Skipped: no input.", ""],
        ["ok", "sound", "Skipped: unchanged.", ""],
    ]
    assert re.findall('<a href="(.*?)"', page.html) == ["run-3.html", "run-2.html"]
    assert not store.exists()


def test_a_job_that_is_ok_says_what_was_not_checked(tmp_path):
    report_of(tmp_path, checks=[Check("slow ranks", False, "why"), Check("slow links", True)])
    page = index(tmp_path / "made.db", [JobNight("job", "/a", 1, ())])
    assert page.rows("jobs")[1] == ["ok", "job", "Not checked: slow ranks.", ""]


def test_a_night_with_no_jobs_has_an_index(tmp_path):
    assert "0 jobs" in index(tmp_path / "store.db", []).text()


def test_repeat_offenders_are_in_the_index_and_other_jobs_not_in_a_report(tmp_path):
    resources = Resources(tmp_path / "store.db", workers=1)
    for night, name in enumerate(("first-job", "second-job")):
        job = Scenario(pp=1, slow_ranks={3: 1.5}, seed=night, started_at_s=1.8e9 + night * 86_400)
        write_job(tmp_path / name, job, "db")
        commands.analyze(tmp_path / name, resources)

    (offender,) = index(resources.store, []).rows("offenders")[1:]
    assert offender[:2] == ["device 3 of node000", "2"]
    assert offender[-2:] == ["first-job, second-job", "run 2"]
    assert "second-job" not in report(resources.store, 1).html

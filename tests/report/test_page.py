"""What a report says, read without scripts."""

import re

import pytest

from afterrun.core.codes import UNREADABLE_FILE
from afterrun.core.results import Check
from afterrun.diagnosis.codes import SLOW_LINK, SLOW_RANK
from afterrun.jobs import commands, retention
from afterrun.jobs.resources import Resources
from afterrun.partitions.balance import PartitionRow
from afterrun.partitions.outcomes import CheckRow
from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario
from tests.report.making import report, report_of

PROFILED = ["step", "links", "lateness", "operators"]


def test_the_demo_has_every_finding_and_every_section(demo):
    store, run = demo
    page = report(store, run.run_id)

    assert page.anchors == [*PROFILED, "nights", "partitions", "launch", "captures"]
    text = page.text()
    places = [text.index(finding.message) for finding in run.findings]
    assert len(places) >= 4
    assert places == sorted(places)
    assert all(f"Next: {it.advice.replace('`', '')}" in text for it in run.findings)
    assert "32 of 32" in text
    assert "partitions: config," in page.text("coverage")
    assert page.rows("nights")[1][-1] == "HCCL_BUFFSIZE: 400 → 200"
    assert ["HCCL_CONNECT_TIMEOUT", "1200", "120", "launch.env"] in page.rows("launch")
    assert "HCCL_BUFFSIZE" not in page.text("launch")  # at its default tonight
    assert [row.count("✕") for row in page.rows("partitions")[1:4]] == [1, 0, 0]
    for anchor in [*PROFILED, "nights", "partitions"]:
        for _, figure in page.charts(anchor).values():
            assert all(figure["layout"][axis]["title"]["text"] for axis in ("xaxis", "yaxis"))


def test_an_earlier_run_knows_nothing_of_later_nights(demo):
    store, _ = demo
    assert "nights" not in report(store, 1).anchors
    assert [row[1] for row in report(store, 3).rows("nights")[1:]] == ["3", "2", "1"]


def test_pruning_changes_nothing(demo):
    store, run = demo
    before = report(store, run.run_id).html
    assert run.run_id in retention.prune(store, 0, 0, "", dry_run=False).run_ids
    assert report(store, run.run_id).html == before


def test_part_of_a_job_is_not_passed_off_as_the_whole(tmp_path):
    captures = write_job(tmp_path / "job", Scenario(layers=2), ranks=[0, 1, 2])
    for path in captures[2].glob("*/*"):
        path.write_bytes(b"")
    resources = Resources(tmp_path / "store.db", workers=1)
    page = report(resources.store, commands.analyze(tmp_path / "job", resources).run_id)

    assert "2 of 8" in page.text()
    assert "ranks whose operators were not read" in page.text("step")
    assert [row[0] for row in page.rows("captures")[1:]] == ["2, not read", "0", "1"]


def test_unmade_checks_stand_beside_a_clean_verdict(tmp_path):
    checks = [Check("slow ranks", True, "4 of 4 ranks"), Check("slow links", False, "no matrix")]
    page = report_of(tmp_path, checks=checks)

    assert "No findings. 1 check could not be made." in page.text()
    assert page.text("coverage") == (
        "Not checked slow links (no matrix) "
        "Not part of this run launch settings, graph partitions "
        "Checked slow ranks (4 of 4 ranks)"
    )
    assert "<script" not in page.html  # with no chart to draw, the file stays small


def test_many_findings_of_one_kind_fold_and_hide_no_other_kind(tmp_path):
    slow = [SLOW_RANK(f"Rank {n}.", cost_ms=(n, n + 1), rank=n) for n in range(10, 210)]
    others = [SLOW_LINK("A link.", cost_ms=(1, 2)), UNREADABLE_FILE("A file.")]
    page = report_of(tmp_path, [*slow, *others])

    unfolded = re.sub("<details>.*?</details>", "", page.html, flags=re.S)
    shown = re.findall(r"<p>(.*?\.)</p>", unfolded)
    assert shown == ["A file.", "Rank 209.", "Rank 208.", "Rank 207.", "A link."]
    assert "197 more slow-rank findings: rank 10-206" in page.text()
    assert all(finding.message in page.html for finding in slow)


def test_equal_partitions_share_a_row_and_the_worst_come_first(tmp_path):
    outcomes = {700: "failed", 5: "not checked"}
    verdicts = {700: "failed", 5: "partial"}
    sizes = [
        PartitionRow(n, verdicts.get(n, "passed"), 100 + n, None, 50, None, 7, None, n or None)
        for n in range(1000)
    ]
    checks = [CheckRow(n, "files", outcomes.get(n, "passed"), "") for n in range(1000)]
    page = report_of(tmp_path, stage="partitions", partition=sizes, partition_check=checks)

    assert page.anchors == ["partitions"]
    assert "1,000 partitions: 1 failed, 1 checked in part, 998 passed." in page.text()
    grid = [["700", "✕"], ["5", "?"], ["0-4, 6-699, 701-999", "✓"]]
    assert page.rows("partitions")[1:4] == grid
    charts = page.charts("partitions")
    assert charts["Owned nodes"][1]["data"][0]["y"][:2] == [1099, 1098]
    assert "largest 32 of 1,000" in charts["Owned nodes"][0]
    assert "only 999 of 1,000" in charts["Training nodes"][0]


@pytest.mark.parametrize(
    ("sample", "sections"),
    [
        ("ascend/pt4-text", PROFILED),
        ("legacy/legacy-2x2-rearranged", ["step", "links", "operators"]),
        ("torch/gloo-4rank/slow-rank2", ["step", "lateness", "operators"]),
    ],
)
def test_real_captures_get_the_sections_that_they_have_data_for(
    samples, tmp_path, sample, sections
):
    resources = Resources(tmp_path / "store.db", workers=1)
    page = report(resources.store, commands.analyze(samples / sample, resources).run_id)
    assert page.anchors == [*sections, "captures"]

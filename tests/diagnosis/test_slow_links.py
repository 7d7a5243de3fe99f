from statistics import fmean

import pytest

from afterrun.profiles.inputs import Selection
from afterrun.simulate.scenario import Scenario
from tests.diagnosis.helpers import (
    analysed,
    check_of,
    coded,
    link_row,
    slow_ranks,
    steady,
    stored,
    timed_rows,
    true_cost_ms,
)


@pytest.mark.parametrize(
    ("job", "transport"),
    [
        (Scenario(slow_links={(3, 2): 4}), "HCCS"),
        (Scenario(slow_links={(2, 3): 4, (3, 2): 4}, steps=1), "HCCS"),
        (Scenario(pp=1, dp=4, devices_per_host=2, slow_links={(2, 4): 5}), "RDMA"),
        (Scenario(devices_per_host=4, batches_p2p=False, slow_links={(1, 5): 8}), "RDMA"),
    ],
)
def test_names_the_link_and_no_rank(tmp_path, job, transport):
    run = analysed(tmp_path, job)
    (finding,) = run.findings
    assert (finding.subject["src_rank"], finding.subject["dst_rank"]) == min(job.slow_links)
    assert finding.subject["transport"] == transport
    assert finding.subject.get("both_ways", False) == (len(job.slow_links) == 2)
    assert fmean(finding.cost_ms) == pytest.approx(true_cost_ms(job), rel=0.1)


def test_finds_a_rank_and_a_link_in_one_job(tmp_path):
    run = analysed(tmp_path, Scenario(slow_ranks={5: 1.3}, slow_links={(0, 1): 4}))
    assert slow_ranks(run) == [5]
    assert [finding.subject["src_rank"] for finding in coded(run, "slow-link")] == [0]


def test_links_are_not_passed_without_a_matrix(tmp_path):
    job = Scenario(slow_links={(3, 2): 4})
    run = analysed(tmp_path, job, Selection(mode="communication_time"))
    assert not run.findings
    assert not check_of(run, "slow links").is_made


def _run(tmp_path, links):
    return stored(tmp_path / "s.db", timed_rows(steady(80, 80, 80, 80)) | {"link": links})


def test_transports_and_small_messages_are_not_compared_with_others(tmp_path):
    links = [link_row(0, 1, 200, 20), link_row(1, 0, 200, 20), link_row(2, 3, 200, 20)]
    links += [link_row(0, 2, 200, 5, transport="RDMA"), link_row(1, 3, 200, 5, transport="RDMA")]
    assert not _run(tmp_path, [*links, link_row(3, 2, 0.01, 0.001)]).findings


def test_names_a_link_whose_far_end_is_unknown(tmp_path):
    links = [link_row(0, dst, 200, 4 if dst == 3 else 20, dst_rank=None) for dst in (1, 2, 3)]
    (finding,) = _run(tmp_path, links).findings
    assert finding.subject == {"src_rank": 0, "transport": "HCCS"}
    assert "member 3 of its group" in finding.message


def test_a_link_that_both_ends_report_counts_once(tmp_path):
    links = [link_row(0, 1, 200, 20), link_row(2, 3, 200, 5), link_row(2, 3, 200, 5, rank=3)]
    (finding,) = _run(tmp_path, links).findings
    assert fmean(finding.cost_ms) == pytest.approx(30, rel=0.05)


def test_one_bad_step_does_not_make_a_link_slow(tmp_path):
    links = [link_row(0, 1, 200, 20, step=step) for step in range(5)]
    links += [link_row(2, 3, 200, 2 if step == 3 else 20, step=step) for step in range(5)]
    assert not _run(tmp_path, links).findings


MESH = [(src, dst) for src in range(8) for dst in range(8) if src != dst]


def test_small_transfers_are_not_held_against_large_ones(tmp_path):
    sizes_mb = [2, 3.5, 6, 11, 20, 36, 64, 110] + [200] * 48
    links = [
        link_row(*ends, mb, mb / (2 + mb / 20)) for ends, mb in zip(MESH, sizes_mb, strict=True)
    ]
    run = stored(tmp_path / "store.db", timed_rows(steady(*[100] * 8)) | {"link": links})
    assert not run.findings


@pytest.mark.parametrize(("worse", "milder"), [(1, 5), (5, 1)])
def test_the_worse_of_two_links_explains_a_rank_that_idles(tmp_path, worse, milder):
    rows = timed_rows(steady(*[100] * 8), idle_ms=[35 if rank == 3 else 5 for rank in range(8)])
    gb_s = {(3, worse): 5, (3, milder): 14}
    links = [link_row(*ends, 200, gb_s.get(ends, 20)) for ends in MESH]
    run = stored(tmp_path / "store.db", rows | {"link": links})
    assert coded(run, "slow-link")
    assert not slow_ranks(run)


def test_link_matrices_alone_suffice(tmp_path):
    links = [link_row(*ends, 200, 4 if ends == (0, 1) else 20) for ends in MESH]
    rows = timed_rows(steady(*[100] * 8)) | {"step_time": [], "link": links}
    (finding,) = stored(tmp_path / "store.db", rows).findings
    assert (finding.subject["src_rank"], finding.subject["dst_rank"]) == (0, 1)

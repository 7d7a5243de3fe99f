import pytest

from afterrun.simulate.scenario import Scenario
from tests.diagnosis.helpers import analysed, check_of, op_rows, steady, stored, timed_rows


@pytest.mark.parametrize("has_metadata", [True, False])
def test_a_heavy_stage_blames_no_rank(tmp_path, has_metadata):
    run = analysed(tmp_path, Scenario(dp=1, pp=4, stage_load={2: 1.5}), has_metadata=has_metadata)
    assert [(it.code, it.subject) for it in run.findings] == [("stage-imbalance", {"stage": 2})]
    assert run.status == "ok"


@pytest.mark.parametrize("steps", [1, 8])
def test_uneven_batches_blame_no_rank(tmp_path, steps):
    job = (
        Scenario(dp=4, pp=1, load_spread=0.2, steps=8)
        if steps > 1
        else Scenario(load_spread=0.2, steps=1)
    )
    assert [finding.code for finding in analysed(tmp_path, job).findings] == ["uneven-load"]


def test_a_stall_is_told_with_its_step_and_rank(tmp_path):
    (finding,) = analysed(tmp_path, Scenario(steps=6, stalls_ms={(13, 3): 600.0})).findings
    assert (finding.code, finding.subject) == ("stall", {"steps": [13]})
    assert "rank 3 (node000, device 3)" in finding.message
    assert finding.cost_ms[0] == pytest.approx(100, rel=0.1)


def _with_traffic(tmp_path, transport, packet_mb, packet_count, time_ms):
    rows = timed_rows(steady(80, 80)) | op_rows([(1, 0, "world", "allreduce", 0, time_ms)])
    traffic = {"rank": 1, "series": 0, "op_index": 0, "transport": transport, "is_repeat": False}
    traffic |= {"packet_mb": packet_mb, "packet_count": packet_count, "packet_ms": time_ms}
    traffic |= {"size_mb": packet_mb * packet_count, "transit_ms": time_ms}
    return [it.code for it in stored(tmp_path / "s.db", rows | {"op_traffic": [traffic]}).findings]


@pytest.mark.parametrize(
    ("traffic", "expected"),
    [
        (("RDMA", 8.0, 2, 4400.0), ["rdma-retransmission"]),
        (("RDMA", 8.0, 10_000, 4400.0), []),
        (("HCCS", 8.0, 2, 4400.0), []),
        (("HCCS", 0.004, 2000, 14.0), ["small-packets"]),
        (("HCCS", 0.004, 20, 0.14), []),
    ],
)
def test_what_packets_show(tmp_path, traffic, expected):
    assert _with_traffic(tmp_path, *traffic) == expected


def test_one_stage_of_two_shows_no_balance(tmp_path):
    check = check_of(analysed(tmp_path, Scenario(), ranks=range(4, 8)), "stage balance")
    assert (check.is_made, check.note) == (False, "1 of 2 stages have times")


def test_one_of_two_pipelines_may_have_had_a_heavy_batch(tmp_path):
    run = analysed(tmp_path, Scenario(tp=1, dp=2, pp=2, steps=1, slow_ranks={1: 1.2, 3: 1.2}))
    assert [finding.code for finding in run.findings] == ["uneven-load"]


def test_a_replica_that_fills_two_hosts_may_have_had_a_heavy_batch(tmp_path):
    heavy = dict.fromkeys(range(8, 16), 1.2)
    job = Scenario(tp=8, dp=2, pp=1, steps=1, devices_per_host=4, slow_ranks=heavy)
    run = analysed(tmp_path, job)
    assert [finding.code for finding in run.findings] == ["uneven-load"]
    assert not check_of(run, "slow ranks").is_made

import pytest

from afterrun.diagnosis import summary
from afterrun.simulate.scenario import Scenario
from afterrun.simulate.timeline import play
from afterrun.store import database
from tests.diagnosis.helpers import analysed, op_rows, steady, stored, timed_rows


def test_the_summaries_agree_with_the_simulation(tmp_path):
    job = Scenario(dp=1, pp=4, batches_p2p=False, slow_ranks={2: 1.3}, slow_links={(6, 7): 5})
    run = analysed(tmp_path, job, has_metadata=False)
    with database.reading(tmp_path / "store.db") as connection:
        ranks = summary.rank_summaries(connection, run.run_id)
        stages = summary.stage_summaries(connection, run.run_id)
        links = summary.link_summaries(connection, run.run_id)
        kinds = summary.op_kind_summaries(connection, run.run_id)

    for row in ranks:
        parts_ms = row.computing_ms + row.transfer_ms + row.waiting_ms + row.free_ms
        assert parts_ms == pytest.approx(sum(play(job).step_ms) / job.steps)
    sent_ms = sum(event.transit_ms for event in play(job).events(6)) / job.steps
    assert ranks[6].transfer_ms == pytest.approx(sent_ms, rel=0.05)
    assert [row.rank for row in ranks if row.is_slow] == [2]
    assert ranks[3].waiting_ms - ranks[2].waiting_ms == pytest.approx(
        2 * ranks[2].excess_ms, rel=0.01
    )
    assert [(row.stage, row.rank_count) for row in stages] == [(n, 2) for n in range(4)]
    (slow,) = (row for row in links if row.is_slow)
    assert slow[:2] == (6, 7)
    assert (slow.bandwidth_gb_s, slow.comparable_gb_s) == pytest.approx((4, 20), rel=0.05)
    assert kinds[0].op_kind == "receive"
    assert sum(row.elapse_ms for row in kinds) == pytest.approx(
        sum(row.communication_ms for row in ranks) / len(ranks)
    )


def _lateness_ms(tmp_path, ops):
    run = stored(tmp_path / "s.db", timed_rows(steady(80, 80, 80, steps=1)) | op_rows(ops))
    with database.reading(tmp_path / "s.db") as connection:
        return [row.lateness_ms for row in summary.rank_summaries(connection, run.run_id)]


def test_counters_match_collectives_when_a_rank_lacks_one(tmp_path):
    ops = [(0, 0, "g", "allreduce", 10 * n, 1 + n, {"sequence": n}) for n in range(3)]
    ops += [(1, 0, "g", "allreduce", 10 * n, 2, {"sequence": n}) for n in (1, 2)]
    assert _lateness_ms(tmp_path, ops) == [0, 1, None]


def test_recorded_peers_pair_sends_with_receives(tmp_path):
    ops = [
        (0, 0, None, "receive", 0, 9, {"peer_rank": 2}),
        (2, 0, None, "send", 508, 1, {"peer_rank": 0}),
    ]
    ops += [
        (0, 0, None, "send", 20, 1, {"peer_rank": 1}),
        (1, 0, None, "receive", 17, 4, {"peer_rank": 0}),
    ]
    assert _lateness_ms(tmp_path, ops) == [3, 0, 8]


def test_a_real_light_stage_waits_for_the_heavy_one(samples, load):
    loaded = load(samples / "legacy/flat-4rank-pipeline")
    with database.reading(loaded.store) as connection:
        light, _ = summary.stage_summaries(connection, loaded.run.run_id)
    assert light.waiting_ms > 0.9 * light.communication_ms


def test_the_stages_of_a_legacy_job_are_told_apart_by_their_operators(samples, load):
    findings = load(samples / "legacy/legacy-2x2-rearranged/run").run.findings
    verdicts = {finding.code for finding in findings} - {"unmapped-links", "incomplete-capture"}
    assert verdicts == {"stage-imbalance"}

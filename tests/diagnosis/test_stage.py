import json
import math
import random

import pytest

from afterrun.diagnosis import verdict
from afterrun.jobs.commands import analyze
from afterrun.jobs.resources import Resources
from benchmarks.accuracy import evaluate
from tests.diagnosis.helpers import coded, link_row, op_rows, slow_ranks, steady, stored, timed_rows

ODD = (None, None, 0, -5, 1e-300, 1e17, -math.inf)


def _mangled_rows(rng):
    count, steps = rng.choice((1, 2, 4, 6)), rng.choice((1, 2, 4))
    work_ms = [rng.choice((80, 80, 80, 120)) for _ in range(count)]
    rows = timed_rows(steady(*work_ms, steps=steps), host=rng.choice(("node", None)))
    kinds = [rng.choice(("allreduce", "allreduce", "send", "receive")) for _ in range(12)]
    groups, loss = rng.choice((("a",), ("a", "b"), (None,))), rng.choice((0, 0, 0.3, 0.9))
    step_of = rng.choice((int, int, lambda step: None, lambda step: step or None))
    rows |= op_rows(
        (rank, step_of(step), groups[n % len(groups)], kind, 140 * step + 11 * n + ms / 12,
         11 - ms / 12, {"sequence": n, "peer_rank": rng.choice((None, rank, rank ^ 1))})
        for rank, ms in enumerate(work_ms)
        for step in range(steps)
        for n, kind in enumerate(kinds)
        if rng.random() >= loss
    )  # fmt: skip
    rows["link"] = [
        link_row(src, rng.randrange(8), 200, rng.choice((20, 20, 3)), group_key=groups[0])
        for src in range(count)
        for _ in range(2)
    ]
    for row in rows["step_time"]:
        row["step"] = step_of(row["step"])
    for table in ("step_time", "op", "link"):
        chance = rng.choice((0, 0, 0.05, 0.5, 1))
        names = [n for n in (rows[table] or [{}])[0] if n.endswith(("_us", "_ms", "_mb", "_rank"))]
        for name in rng.sample(names, rng.randint(0, len(names))):
            odd = rng.choice([(None,), ODD]) if not name.endswith("_rank") else (None,)
            for row in rows[table]:
                row[name] = rng.choice(odd) if rng.random() < chance else row[name]
    return rows | rng.choice([{}, {}, {}, {"step_time": []}, {"op": [], "op_series": []}])


@pytest.mark.filterwarnings("error")
def test_odd_rows_end_in_sound_findings(tmp_path):
    for seed in range(80):
        run = stored(tmp_path / "s.db", _mangled_rows(random.Random(seed)), job=f"job{seed % 9}")
        assert not coded(run, "not-checked"), seed
        for finding in run.findings:
            json.dumps([finding.subject, finding.cost_ms], allow_nan=False)
            assert not finding.cost_ms or 0 <= finding.cost_ms[0] <= finding.cost_ms[1], seed
            assert not {"nan", "inf", "None"} & set(finding.message.replace("%", " ").split()), seed


def test_a_failure_is_a_finding_and_the_run_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(verdict, "gather", lambda *_: 1 / 0)
    run = stored(tmp_path / "s.db", timed_rows(steady(80, 80)))
    assert [finding.code for finding in run.findings] == ["not-checked"]
    assert not any(check.is_made for check in run.checks)


def test_hundreds_of_steps_are_all_counted(tmp_path):
    rows = timed_rows(steady(80, 80, 90, 80, steps=300))
    elapses_ms = list(enumerate((25, 25, 15, 25)))
    ops = [(r, s, "g", "allreduce", 110 * s - ms, ms) for s in range(300) for r, ms in elapses_ms]
    (finding,) = stored(tmp_path / "s.db", rows | op_rows(ops)).findings
    assert "300 of 300 steps" in finding.message
    assert sum(finding.cost_ms) / 2 == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_evaluation_runs(tmp_path, seed):
    assert evaluate(tmp_path, seed).is_right


@pytest.mark.parametrize(
    "name",
    [
        "ascend/pt4-text",
        "ascend/pt4-text-analysisdb",
        "ascend/pt2-text-level0",
        "ascend/pt2-text-level1",
        "ascend/pt2-db-level1",
        "ascend/pt2-2023",
        "torch/gloo-4rank",
        "torch/param-dlrm-8rank",
    ],
)
def test_real_captures_get_no_blame(samples, tmp_path, name):
    run = analyze(samples / name, Resources(tmp_path / "s.db", workers=1))
    assert not slow_ranks(run)
    assert not coded(run, "slow-link") + coded(run, "not-checked")
    assert run.status == "ok" or "pt4" not in name

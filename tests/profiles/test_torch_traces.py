"""Finding and choosing traces, damaged ones, and real ones."""

import copy
import importlib.util
import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from afterrun.core.tree import scan
from afterrun.profiles.torch_traces import FORMAT
from tests.profiles.torch_jobs import (
    ALL_REDUCE,
    EPOCH_S,
    PID,
    group,
    kernel,
    load,
    note,
    pick,
    span,
    step,
    trace,
    write,
)

RECORDER = Path(__file__).parents[2] / "scripts/record_gloo_job.py"
FILLER = [span("cpu_op", "aten::add", 5, 1)] * 1500  # too much to be described from all events


def cycle(rank, number, is_large=False):
    start_us = 1e6 + number * 20e6
    events = [step(number, start_us, 900), note("gloo:barrier", start_us + 5, 50, 11)]
    return trace(events + FILLER * is_large, rank, 3)


def handler_name(rank, number):
    return f"node{rank}.lan_{PID}.{EPOCH_S + number * 20 + 2}000000000.pt.trace.json"


def own_name(rank, number):
    return f"{'abc'[rank]}-{'zyx'[number]}.json"


def test_traces_are_found_by_content(tmp_path):
    events = [step(1, 5, 5)]
    write(tmp_path / "日志 [a]/Any.JSON", trace(events))
    write(tmp_path / "late.json.gz", {"traceEvents": events + FILLER} | trace(events + FILLER, 1))
    write(tmp_path / "browser.json", {"traceEvents": [span("v8", "gc", 5, 5)]})
    write(tmp_path / "ascend.json", FILLER[:2])
    write(tmp_path / "config.json", {"schemaVersion": 1})
    captures = map(FORMAT.describe, FORMAT.find(scan(tmp_path)))
    assert [(c.source.path.name, c.rank) for c in captures] == [
        ("late.json.gz", 1),
        ("Any.JSON", 0),
    ]


@pytest.mark.parametrize(
    ("name", "header", "host"),
    [
        (handler_name(0, 0), {}, "node0.lan"),
        (handler_name(0, 0), {"host_name": "told"}, "told"),
        ("worker0_step_12.1694128201545.pt.trace.json", {}, None),
    ],
)
def test_the_host_is_told_by_the_header_or_by_a_default_name(tmp_path, name, header, host):
    write(tmp_path / name, trace([step(1, 5, 5)], **header))
    assert load(tmp_path).rank[0].host == host


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("name", [handler_name, own_name])
@pytest.mark.parametrize("ranks", [[0, 1, 2], [0, 2]])
def test_only_the_last_cycle_is_read(tmp_path, ranks, name, is_large):
    for number in range(3):
        for rank in ranks if number == 2 else range(3):
            write(tmp_path / name(rank, number), cycle(rank, number, is_large))
    job = load(tmp_path)
    assert pick(job.steps, "rank", "step") == [(rank, 2) for rank in ranks]
    missing = {code: finding.subject["ranks"] for code, finding in job.found.items()}
    assert missing == ({} if 1 in ranks else {"missing-ranks": [1]})


@pytest.mark.parametrize("name", ["rank{}.pt.trace.json.gz", "trace_rank{}.json"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
def test_a_damaged_trace_costs_only_its_rank(tmp_path, name, kept):
    paths = [write(tmp_path / name.format(rank), cycle(rank, 0)) for rank in range(3)]
    data = paths[1].read_bytes()
    paths[1].write_bytes(data[: int(len(data) * kept)])
    job = load(tmp_path)
    assert {code: finding.subject for code, finding in job.found.items()} == {
        "unreadable-file": {"path": str(paths[1]), "rank": 1}
    }
    assert pick(job.ops, "rank") == [(0,), (2,)]


@pytest.mark.parametrize("content", [b"", b'{"schemaVersion": 1, "dist', [step(1, 5, 5)]])
def test_a_damaged_trace_of_unknown_rank_is_an_error_too(tmp_path, content):
    paths = [write(tmp_path / handler_name(rank, 0), cycle(rank, 0)) for rank in range(3)]
    write(paths[1], content)
    assert {code: finding.subject for code, finding in load(tmp_path).found.items()} == {
        "unreadable-file": {"path": str(paths[1])},
        "missing-ranks": {"ranks": [1], "least_count": 1},
    }


def test_an_earlier_cycle_does_not_stand_in_for_a_damaged_one(tmp_path):
    for number in range(2):
        paths = [write(tmp_path / own_name(r, number), cycle(r, number)) for r in range(3)]
    paths[1].write_bytes(paths[1].read_bytes()[:-20])
    command = ["analyze", "-d", tmp_path, "--store", tmp_path / "store.db", "--json"]
    done = subprocess.run([sys.executable, "-m", "afterrun", *command], capture_output=True)
    errors = [f for f in json.loads(done.stdout)["findings"] if f["severity"] == "error"]
    assert [(f["code"], f["subject"]["rank"]) for f in errors] == [("unreadable-file", 1)]
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ([step(1, 5, 5)], "no header"),
        (trace([step(1, 5, 5), step(1, 6, 5)]), "several processes"),
        (trace([step(1, 5, 5)], rank=-1), "its header"),
        (trace([step(1, 5, 5)], groups=[group("0", [0, 10**8])]), "does not have"),
    ],
)
def test_traces_that_make_no_sense_are_refused(tmp_path, content, words):
    write(tmp_path / "rank0.pt.trace.json", content)
    job = load(tmp_path)
    assert words in job.found["unreadable-file"].message
    assert not job.steps


def test_a_wrong_value_anywhere_ends_in_rows_or_a_finding(tmp_path):
    told = {"Collective name": "send", "dtype": "Float", "In msg nelems": 4, "Dst Rank": 0}
    told |= {"Seq": 1, "Process Group Name": "5", "Process Group Ranks": "[0]", "Group size": 1}
    shapes = {"Input Dims": [[4]], "Input type": ["float"], "Concrete Inputs": ["", "", "0"]}
    events = [step(1, 5, 90), *kernel("gemm", 1, 6, 7, 5), *kernel(ALL_REDUCE, 2, 8, 20, 5, told)]
    events += [span("cpu_op", "c10d::send", 30, 9, args=shapes), note("gloo:send", 31, 9)]
    sound = trace([*events, note("gloo:all_reduce", 50, 9, 11, shapes)], groups=[group("0", [0])])
    values = [None, "", "x", -1, 0, 0.5, 1e308, 10**30, 10**400, [], [[]], {}, True, "\ud800"]

    def places(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key]) if isinstance(node[key], dict | list) else ()

    chance, outcomes = random.Random(3), Counter()
    for _ in range(500):
        content = copy.deepcopy(sound)
        node, key = chance.choice(list(places(content)))
        node[key] = chance.choice(values)
        write(tmp_path / "rank0.pt.trace.json", content)
        job = load(tmp_path)
        assert "unreadable-file" not in job.found if job.steps else job.found
        outcomes[bool(job.steps)] += 1
    assert min(outcomes[True], outcomes[False]) > 100


def assert_is_recorders_job(job, step_count):
    """Each step has an all-reduce in a TP pair, a DP pair and the world, each of its own size."""
    roles = {row.group_key: row.parallel_name for row in job.comm_group}
    expected = [("tp", 0.065536), ("dp", 0.262144), ("default_group", 0.004096)] * step_count * 4
    assert [(roles[op["group_key"]], op["payload_mb"]) for op in job.ops] == expected
    assert (len(roles), len(job.steps), job.found) == (5, step_count * 4, {})


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torch is not installed")
def test_a_fresh_recording_of_a_gloo_job(tmp_path):
    options = ["--steps", "4", "--compute-ms", "2", "--slow-rank", "2", "--delay-ms", "5"]
    subprocess.run([sys.executable, RECORDER, tmp_path, *options], check=True, timeout=300)
    assert_is_recorders_job(load(tmp_path), 4)


@pytest.mark.parametrize("name", ["healthy", "healthy-noisy", "slow-rank2", "slow-rank1-labelled"])
def test_gloo_samples(samples, name):
    assert_is_recorders_job(load(samples / "torch/gloo-4rank" / name), 10)


@pytest.mark.parametrize(
    ("name", "rank", "earlier_us"),
    [("hta-sampled-2rank", 0, 0), ("param-dlrm-8rank", 0, 0), ("param-dlrm-8rank", 1, 203)],
)
def test_computing_time_agrees_with_holistic_trace_analysis(samples, name, rank, earlier_us):
    """It also counts the kernels that were launched before the recording: `earlier_us`."""
    theirs = json.loads((samples / "torch" / name / "expected/hta.json").read_text())
    (number,) = theirs["load"]["profiler_steps"]
    (ours,) = load(samples / "torch" / name, ranks=(rank,), step=number).steps
    assert (
        ours["computing_us"] + earlier_us == theirs["temporal_breakdown"][rank]["compute_time(us)"]
    )


def test_all_ranks_of_the_nccl_sample_show_the_same_collectives(samples):
    job = load(samples / "torch/param-dlrm-8rank")
    kinds = ["alltoall"] * 4 + ["allreduce", "alltoall", "allreduce", "allreduce"]
    assert pick(job.ops, "step", "op_kind", "group_key") == [(10, kind, None) for kind in kinds] * 8
    shortest = [min(job.ops[n::8], key=lambda op: op["elapse_ms"])["rank"] for n in range(8)]
    assert (shortest, job.found) == ([7, 7, 7, 7, 7, 5, 5, 4], {})

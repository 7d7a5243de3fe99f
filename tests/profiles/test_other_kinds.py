"""msprof, msmonitor and MindSpore captures, and flat profiles that we make ourselves."""

import csv
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterrun.profiles.intervals import busy
from tests.profiles.other_kinds import GROUP, OPS, write_mindspore, write_msprof, write_task_db
from tests.profiles.test_ascend import mutate
from tests.support import edit_json

TIMES = (
    "SELECT rank, step, computing_ms, communication_ms, overlapped_ms, free_ms, bubble_ms, stage_ms"
    " FROM step_times ORDER BY 1, 2"
)
WRITERS = {
    "msprof text": lambda folder, rank: write_msprof(folder, rank, "text"),
    "msprof db": lambda folder, rank: write_msprof(folder, rank, "db"),
    "mindspore": write_mindspore,
}


def write_flat(folder, rank, op_name="stream_24_0_AllReduce-op31"):
    links = {
        f"{1 - rank}-{rank}": {"SDMA": [2.0, 40_000, 9e9]},
        f"{rank}-{rank}": {"SDMA": [0.1, 500, 1]},
    }
    traced = "stream_24_0_AllReduce-op31"
    tables = {
        f"step_trace_raw_{rank}_detail_time.csv": [
            [
                "step_num",
                "total",
                "iteration_interval",
                "fp_and_bp",
                "tail",
                traced,
                f"{traced}_start_point",
            ],
            [1, "1.000.000", 0, 900_000, 100_000, "300.000", 5_000_000],
            ["-", 7, 7, 7, 7, 7, 7],
        ],
        f"hccl_raw_{rank}.csv": [
            [
                "step_num",
                "communication_cost",
                "wait_cost",
                "link_info",
                "communication_operator_cost",
            ],
            [1, 2.1, 0.5, json.dumps(links), json.dumps({op_name: ["1", 2.1, 0.5, links]})],
            ["-", 7, 7, "{}", "{'a python': 'literal'}"],
        ],
    }
    for name, table in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(table)
    return folder


@pytest.mark.parametrize("kind", WRITERS)
def test_every_kind_gives_the_same_times_in_the_same_unit(tmp_path, load, kind):
    for rank in (0, 1):
        WRITERS[kind](tmp_path, rank)
    loaded = load(tmp_path)
    # The receive overlaps a later operator, and keeps its own length as the bubble.
    expected = [pytest.approx((rank, None, 0.22, 0.23, 0.02, 0.17, 0.01, 0.59)) for rank in (0, 1)]
    assert loaded.rows(TIMES) == expected
    assert loaded.column("SELECT op_name FROM comm_ops WHERE rank = 1 ORDER BY start_us") == [
        op[0] for op in OPS
    ]
    assert loaded.column("SELECT device FROM ranks") == [0, 1]
    sent = dict(
        loaded.rows("SELECT op_kind, size_mb FROM links WHERE (src_rank, dst_rank) = (0, 1)")
    )
    assert (sent["allreduce"], sent["reduce"], sent["reducescatter"]) == (0.25, 0.15, 0.1)


@pytest.mark.parametrize("rank", [-1, None])
def test_msprof_without_ranks_is_numbered_by_host_and_device(tmp_path, load, rank):
    latest = []
    for host, device in (("11", 0), ("11", 1), ("22", 0)):
        write_msprof(tmp_path, rank, "text", stamp="20250101000000123", device=device, host=host)
        latest.append(str(write_msprof(tmp_path, rank, "text", device=device, host=host)))
    chosen = load(tmp_path).rows("SELECT rank, path FROM captures WHERE is_chosen")
    assert chosen == list(enumerate(latest))


def test_msprof_sums_the_slices_of_its_newest_timeline(tmp_path, load):
    output = write_msprof(tmp_path, 0, "text") / "mindstudio_profiler_output"
    (whole,) = output.iterdir()
    for name in ("0_20260101000000", "1_20260101000000", "0_20250101000000"):
        (output / f"msprof_slice_{name}.json").write_bytes(whole.read_bytes())
    whole.unlink()
    assert load(tmp_path).column("SELECT computing_ms FROM step_times") == [0.44]


def test_a_damaged_msprof_description_is_an_error(tmp_path, load):
    write_msprof(tmp_path, 0, "text")
    path = write_msprof(tmp_path, 1, "text") / "device_1/info.json.1"
    path.write_text('{"rank_id"')
    assert load(tmp_path).findings("unreadable-file")[0].subject["path"] == str(path)


def test_msprof_captures_with_and_without_a_rank_are_not_mixed(tmp_path, load):
    write_msprof(tmp_path, 0, "text")
    edit_json(
        write_msprof(tmp_path, 1, "text") / "device_1/info.json.1", lambda it: it.update(rank_id=-1)
    )
    loaded = load(tmp_path)
    assert (loaded.read_ranks, "unknown-rank" in loaded.codes) == ([0], True)


def test_msmonitor_gives_operators_by_step_and_no_invented_figures(tmp_path, load):
    for device in (0, 1):
        path = tmp_path / f"msmonitor_{device}_20260101000000123_-1.db"
        write_task_db(path, kernels=[], steps=[(7, 0, 350), (8, 350, 300)], device=device)
    loaded = load(tmp_path)
    ops = loaded.rows(
        "SELECT step, group_key, elapse_ms, transit_ms FROM comm_ops WHERE rank ORDER BY start_us"
    )
    assert ops == [
        (7 + (start > 350), GROUP, duration / 1e3, None) for _, start, duration, _ in OPS
    ]
    times = loaded.rows(
        "SELECT step, duration_ms, communication_ms, computing_ms FROM step_times WHERE rank = 0"
    )
    assert times == [(7, 0.35, 0.09, None), (8, 0.3, 0.14, None)]


def test_msmonitor_without_step_marks_is_one_unnumbered_step(tmp_path, load):
    write_task_db(tmp_path / "msmonitor_1_20260101000000123_0.db")
    assert load(tmp_path).rows("SELECT step, computing_ms FROM step_times") == [(None, 0.22)]


@pytest.mark.parametrize(
    ("op_name", "elapse_ms"), [("stream_24_0_AllReduce-op31", 3.0), ("allReduce_1_1", None)]
)
def test_a_flat_operator_is_stored_once_under_either_naming(tmp_path, load, op_name, elapse_ms):
    for rank in (0, 1):
        write_flat(tmp_path, rank, op_name)
    loaded = load(tmp_path)
    ops = loaded.rows(
        "SELECT op_name, op_kind, elapse_ms, transit_ms, wait_ms FROM comm_ops WHERE rank = 0"
    )
    assert ops == [(op_name, "allreduce", elapse_ms, 2.1, 0.5)]
    links = loaded.rows(
        "SELECT src_rank, dst_rank, bandwidth_gb_s FROM links WHERE transport = 'SDMA'"
    )
    assert sorted(links) == [(0, 1, 20), (1, 0, 20)]
    assert not any(check.is_made for check in loaded.run.checks if "packet" in check.name)
    assert (
        loaded.rows("SELECT duration_ms, computing_ms, is_warm_up FROM step_times")
        == [(10, None, 1)] * 2
    )


@pytest.mark.parametrize("write", [*WRITERS.values(), write_flat], ids=[*WRITERS, "flat"])
@pytest.mark.parametrize("seed", range(8))
def test_mutated_files_end_in_findings(tmp_path, load, write, seed):
    rng = random.Random(seed)
    write(tmp_path, 0)
    sound = set(tmp_path.rglob("*"))
    write(tmp_path, 1)
    for path in sorted(set(tmp_path.rglob("*")) - sound):
        if path.is_file() and rng.random() < 0.6:
            mutate(path, rng)
    assert 0 in load(tmp_path).read_ranks


spans = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 10)), max_size=8)


@given(spans, spans)
def test_busy_times_equal_a_count_of_microseconds(kernels, operators):
    computing, communicating = (
        {t for a, n in it for t in range(a, a + n)} for it in (kernels, operators)
    )
    either = computing | communicating
    arrays = [
        np.array([(a, a + n) for a, n in it], float).reshape(-1, 2) for it in (kernels, operators)
    ]
    extent = max(either) + 1 - min(either) if either else 0
    expected = (
        len(computing),
        len(communicating),
        len(communicating - computing),
        extent - len(either),
    )
    assert busy(*arrays) == expected

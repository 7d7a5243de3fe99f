"""Real captures: what is stored must be what the files say."""

import csv
import json
import shutil

import pytest

from afterrun.core.errors import AfterrunError
from tests.support import OUTPUT

VIEWS = {
    "comm_ops": "rank, step, op_name, group_key, op_kind, sequence, elapse_ms, transit_ms, wait_ms",
    "comm_bandwidth": "rank, op_name, transport, size_mb, transit_ms",
    "comm_packets": "rank, op_name, transport, packet_mb, packet_count, packet_ms",
    "links": "group_key, op_kind, src_rank, dst_rank, transport, size_mb, transit_ms",
    "ranks": "rank, device, stage, dp_index, pp_index, tp_index",
    "comm_groups": "group_key, parallel_name, size",
}


def file_of(samples, rank, name):
    return samples / f"ascend/pt4-text/rank_{rank}_ascend_pt" / OUTPUT / name


def records(samples):
    for rank in range(4):
        content = json.loads(file_of(samples, rank, "communication.json").read_text())
        for family in content["step13"].values():
            yield from ((rank, key, record) for key, record in family.items() if "@" in key)


def test_operators_equal_the_files(samples, load):
    loaded = load(samples / "ascend/pt4-text")
    names = ("Elapse Time(ms)", "Transit Time(ms)", "Wait Time(ms)")
    expected = {
        (rank, 13, key.partition("@")[0], *map(record["Communication Time Info"].get, names))
        for rank, key, record in records(samples)
    }
    stored = loaded.rows("SELECT rank, step, op_name, elapse_ms, transit_ms, wait_ms FROM comm_ops")
    assert len(stored) == 76
    assert set(stored) == expected
    assert loaded.run.status == "ok"


def test_step_times_equal_the_files(samples, load):
    query = "SELECT rank, step, computing_ms, communication_ms, free_ms FROM step_times"
    stored = load(samples / "ascend/pt4-text").rows(query)
    assert len(stored) == 4
    for rank, step, *times_ms in stored:
        (row,) = csv.DictReader(
            file_of(samples, rank, "step_trace_time.csv").read_text().split("\n")
        )
        assert step == 13
        assert times_ms == [
            float(row[name]) / 1e3 for name in ("Computing", "Communication", "Free")
        ]


def test_traffic_is_counted_once(samples, load):
    loaded = load(samples / "ascend/pt4-text")
    sent_mb = sum(
        record["Communication Bandwidth Info"]["SDMA"]["Transit Size(MB)"]
        for _, _, record in records(samples)
    )
    assert loaded.column("SELECT sum(size_mb) FROM comm_bandwidth") == [pytest.approx(sent_mb)]
    linked = loaded.column("SELECT sum(size_mb) FROM links WHERE transport <> 'LOCAL'")
    assert linked == [pytest.approx(sent_mb)]


def test_link_ends_stages_and_devices(samples, load):
    loaded = load(samples / "ascend/pt4-text")
    pipeline = "SELECT DISTINCT src_rank, dst_rank FROM links WHERE op_kind = 'batchsendrecv'"
    assert set(loaded.rows(f"{pipeline} AND transport = 'HCCS'")) == {
        (0, 2),
        (2, 0),
        (1, 3),
        (3, 1),
    }
    assert loaded.rows("SELECT stage, device FROM ranks WHERE rank >= 2") == [(1, 4), (1, 5)]


def test_the_database_of_a_capture_agrees_with_its_text(samples, load):
    text, database = (
        load(samples / "ascend" / name) for name in ("pt4-text", "pt4-text-analysisdb")
    )
    assert database.column("SELECT form FROM profilings") == ["db"]
    for view, columns in VIEWS.items():
        query = f"SELECT {columns} FROM {view} ORDER BY {columns}"
        assert database.rows(query) == [pytest.approx(row) for row in text.rows(query)], view
    steps = "SELECT rank, step, computing_ms, communication_ms, free_ms FROM step_times"
    assert database.rows(steps) == [pytest.approx(row) for row in text.rows(steps)]


@pytest.mark.parametrize(
    ("name", "least_count"),
    [("pt2-text-level1", 6), ("pt2-db-level1", 6), ("pt2-2023", 8), ("pt2-2023-renamed", 8)],
)
def test_part_of_a_job_is_not_passed_off_as_the_whole(samples, load, name, least_count):
    loaded = load(samples / "ascend" / name)
    (missing,) = loaded.findings("missing-ranks")
    assert missing.subject == {"ranks": [], "least_count": least_count}
    assert loaded.codes >= {"unmapped-links"}
    assert not loaded.codes & {"slow-rank", "slow-link"}
    assert set(loaded.column("SELECT dst_rank FROM links")) == {0, 1, None}


@pytest.mark.parametrize("name", ["pt2-text-level0", "pt2-db-level0"])
def test_level_0_has_step_times(samples, load, name):
    assert load(samples / "ascend" / name).rows("SELECT rank, step FROM step_times") == [
        (0, 50),
        (1, 50),
    ]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("msprof2-2023-unanalysed", "ranks 0-1 has not been parsed"), ("output-db-2024", "Looked at")],
)
def test_what_cannot_be_analysed_is_refused_with_its_reason(samples, load, name, reason):
    with pytest.raises(AfterrunError, match=reason):
        load(samples / "ascend" / name)


def test_one_process_with_four_devices_keeps_a_row_for_each(samples, load, tmp_path):
    (tmp_path / OUTPUT).mkdir()
    source = samples / "ascend/loose-files/multiDevice/msprof_db" / OUTPUT / "analysis.dat"
    (tmp_path / OUTPUT / "analysis.db").write_bytes(source.read_bytes())
    assert load(tmp_path).rows("SELECT step, device FROM step_times") == [
        (None, n) for n in range(4)
    ]


def test_flat_profiles_have_mindinsights_figures(samples, load):
    loaded = load(samples / "legacy/flat-pipeline-parallel")
    columns = "computing_ms, exposed_communication_ms, stage_ms, bubble_ms, free_ms"
    query = f"SELECT {columns} FROM step_times"
    assert loaded.rows(query) == [pytest.approx((651.9051, 1293.1231, 1577.1234, 368.7766, None))]
    assert loaded.findings("missing-ranks")[0].subject["ranks"] == [0]


def test_flat_bandwidth_is_size_over_time_and_group_positions_are_not_ranks(samples, load):
    loaded = load(samples / "legacy/flat-4rank-pipeline")
    query = "SELECT sum(size_mb) / sum(transit_ms) FROM links WHERE step = 1 AND dst_rank = 0"
    assert loaded.column(f"{query} AND transport = 'SDMA'") == [pytest.approx(20.9, abs=0.05)]
    assert loaded.column("SELECT DISTINCT src_rank FROM links WHERE transport = 'SDMA'") == [None]
    assert loaded.column("SELECT stage FROM ranks") == [0, 0, 1, 1]
    waits = "SELECT sum(wait_ms), sum(transit_ms) FROM comm_ops WHERE rank = 2 AND step = 1"
    assert loaded.rows(waits) == [pytest.approx((2000.81932, 7.93334))]


def test_a_legacy_tree_stores_the_times_of_its_origin(samples, load):
    origin = load(samples / "legacy/flat-4rank-pipeline")
    converted = load(samples / "legacy/legacy-2x2-rearranged/run")
    for query in (
        "SELECT rank, step, duration_ms, interval_ms, communication_ms, wait_ms FROM step_times",
        "SELECT rank, step, op_name, elapse_ms, transit_ms, wait_ms FROM comm_ops",
    ):
        assert sorted(converted.rows(query), key=str) == sorted(origin.rows(query), key=str) != []
    assert converted.column("SELECT DISTINCT computing_ms FROM step_times") == [None]
    assert converted.column("SELECT host FROM ranks") == ["192.0.2.1"] * 2 + ["192.0.2.2"] * 2


@pytest.mark.parametrize(
    "name", ["flat-model-parallel", "legacy-misc", "legacy-one-device", "mindspore-hccl-device6"]
)
def test_other_flat_profiles_load(samples, load, name):
    loaded = load(samples / "legacy" / name)
    assert loaded.run.status != "failed"
    assert min(loaded.column("SELECT duration_ms FROM step_times")) > 0


def test_a_damaged_legacy_file_is_named_as_the_user_knows_it(samples, load, tmp_path):
    tree = shutil.copytree(samples / "legacy/legacy-2x2-rearranged/run", tmp_path / "run")
    path = tree / "cluster_profiler/2/profiler/hccl_raw_1.csv"
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[:5000])
    (finding,) = load(tree).findings("unreadable-file")
    assert finding.subject == {"path": str(path), "rank": 3}

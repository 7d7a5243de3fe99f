"""`cluster_analysis_output/`: as msprof-analyze writes it, except where that is wrong."""

import json
import shutil
from dataclasses import replace

import pytest

from afterrun.export.cluster import write_cluster_output
from afterrun.profiles.ascend_names import group_hash
from afterrun.simulate.ascend import write_job
from tests.export.cluster_output import differences, read_output
from tests.profiles.other_kinds import GROUP, write_msprof
from tests.support import OUTPUT, SMALL, edit_database, edit_json

OPS, MATRIX = "cluster_communication.json", "cluster_communication_matrix.json"
STEPS, TIMES = "cluster_step_trace_time.csv", "ClusterCommunicationTime"
FIRST_TP_GROUP = group_hash("group_name_8")
SIZE = "Transit Size(MB)"
RATIOS = {"wait_time_ratio", "synchronization_time_ratio"}


@pytest.fixture
def export(load, tmp_path_factory):
    def write(folder, form="input", out=None, **selection):
        loaded, out = load(folder, **selection), out or tmp_path_factory.mktemp("out")
        write_cluster_output(loaded.store, loaded.run.run_id, out, form, workers=1)
        return out

    return write


def files_in(out):
    return {path.name: path.read_bytes() for path in (out / "cluster_analysis_output").iterdir()}


@pytest.mark.parametrize(
    "name", ["pt2-2023", "pt2-db-level0", "pt2-text-level0", "pt2-text-level1", "pt4-text"]
)
def test_real_captures_give_the_same_output(samples, export, name):
    theirs = read_output(samples / f"ascend/{name}.expected")
    assert differences(read_output(export(samples / "ascend" / name)), theirs) == {}


def test_real_databases_differ_in_their_ratios_alone(samples, export):
    theirs = read_output(samples / "ascend/pt2-db-level1.expected")
    differing = differences(read_output(export(samples / "ascend/pt2-db-level1")), theirs)
    assert {(key[-1], zero) for key, (_, zero) in differing.items()} == {(it, 0) for it in RATIOS}


def test_a_real_analysis_db_gains_its_group_names_and_stages(samples, export):
    captures = samples / "ascend/pt4-text-analysisdb"
    ours = read_output(export(captures))
    differing = differences(ours, read_output(samples / "ascend/pt4-text-analysisdb.expected"))
    stage_rows = {key[3] for key in differing if key[2] == "stage"}
    assert stage_rows == {(0, 1), (2, 3)}
    assert {key[-1] for key in differing if key[2] != "stage"} == {*RATIOS, "group_id", "pg_name"}
    as_text = differences(
        read_output(export(captures, "text")), read_output(samples / "ascend/pt4-text.expected")
    )
    assert {key[0] for key in as_text} <= {STEPS}  # the profiler itself rounds these differently


@pytest.mark.parametrize("form", ["text", "db"])
def test_either_form_comes_of_either_input(tmp_path, export, form):
    outputs = []
    for source in ("text", "db"):
        write_job(tmp_path / source, SMALL, source)
        outputs.append(read_output(export(tmp_path / source, form)))
    assert {key[0] for key in differences(*outputs)} <= {"HostInfo", "RankDeviceMap"}


def test_text_is_the_same_byte_for_byte_whatever_the_folders_are_called(tmp_path, export):
    captures = write_job(tmp_path, replace(SMALL, dp=3))
    first = files_in(export(tmp_path))
    for rank, path in captures.items():
        path.rename(tmp_path / f"{99 - rank}")
    assert files_in(export(tmp_path)) == first
    assert len(first) == 4


def test_totals_cover_one_ranks_operators_and_ratios_their_own_field(tmp_path, export):
    def halve_synchronization(content):
        for record in content["step10"]["collective"].values():
            record["Communication Time Info"]["Synchronization Time(ms)"] /= 2

    for capture in write_job(tmp_path, replace(SMALL, books_wait_as_idle=False)).values():
        edit_json(capture / OUTPUT / "communication.json", halve_synchronization)
    step = json.loads(files_in(export(tmp_path))[OPS])["(0, 1)"]["step10"]
    for rank in ("0", "1"):
        total, *_ = times = [
            records[rank]["Communication Time Info"] for records in reversed(step.values())
        ]
        assert total["Elapse Time(ms)"] == pytest.approx(
            sum(it["Elapse Time(ms)"] for it in times[1:])
        )
        for name in ("Wait", "Synchronization"):
            part = total[f"{name} Time(ms)"]
            assert total[f"{name} Time Ratio"] == round(
                part / (part + total["Transit Time(ms)"]), 4
            )


def test_a_database_has_each_operators_ratios(tmp_path, export):
    write_job(tmp_path, replace(SMALL, books_wait_as_idle=False), "db")
    values = read_output(export(tmp_path))
    key = next(key[:-1] for key in values if key[0] == TIMES)
    wait, transit = values[*key, "wait_time"], values[*key, "transit_time"]
    assert values[*key, "wait_time_ratio"] == round(wait / (wait + transit), 4) > 0


def test_an_absent_rank_keeps_its_links_and_its_place_among_the_members(tmp_path, export):
    write_job(tmp_path, SMALL, ranks=[0, 2, 3, 4, 5, 6, 7])
    files = {
        name: json.loads(raw) for name, raw in files_in(export(tmp_path)).items() if name != STEPS
    }
    assert "0-1" in files[MATRIX]["(0, 1)"]["step10"][f"Total Op Info@{FIRST_TP_GROUP}"]
    assert "(0, 1)" in files[OPS]
    assert [0, 1] in files["communication_group.json"]["collective"]


def test_a_group_with_both_families_is_totalled_once(tmp_path, export, load):
    captures = write_job(tmp_path, SMALL, "db", has_metadata=False)
    world = group_hash("group_name_0")
    for rank in (0, 4):
        tables = ("CommAnalyzerTime", "CommAnalyzerBandwidth")
        script = "".join(
            f"UPDATE {it} SET group_name = '{world}' WHERE type = 'p2p';" for it in tables
        )
        edit_database(captures[rank] / OUTPUT / "analysis.db", script)
    query = "SELECT sum(elapse_ms) FROM comm_ops WHERE (rank, step, group_key) = (0, 10, ?)"
    total = read_output(export(tmp_path))[
        TIMES, "step10", 0, "Total Op Info", world, "elapsed_time"
    ]
    assert [pytest.approx(total)] == load(tmp_path).column(query, world)


@pytest.mark.parametrize("form", ["text", "db"])
def test_msprof_picks_put_the_fastest_first_and_keep_kinds_apart(tmp_path, export, form):
    for rank in (0, 1):
        write_msprof(tmp_path, rank, form)
    values = read_output(export(tmp_path))
    if form == "db":
        picks = [f"hcom_{it}" for it in ("allReduce-top1", "allReduce-bottom1", "reduce-total")]
        found = [
            values["ClusterCommunicationMatrix", "step", it, GROUP, 0, 1, "bandwidth"]
            for it in picks
        ]
    else:
        picks = ["allreduce-top1", "allreduce-bottom1", "reduce-total"]
        found = [
            values[MATRIX, (0, 1), "step", f"{it}@{GROUP}", "0-1", "Bandwidth(GB/s)"]
            for it in picks
        ]
    assert found == [20, 5, 15]


def test_a_selection_filters_the_step_rows_and_keeps_real_stages(tmp_path, export):
    write_job(tmp_path, SMALL, "db")
    values = read_output(export(tmp_path, "text", ranks=(0, 1), step=11))
    rows = {key[1:4] for key in values if key[0] == STEPS}
    assert rows == {("11", "rank", (0,)), ("11", "rank", (1,)), ("11", "stage", (0, 1, 2, 3))}


def test_step_times_alone_give_rank_rows(tmp_path, export):
    write_job(tmp_path, SMALL)
    for path in tmp_path.glob(f"*/{OUTPUT}/communication*.json"):
        path.unlink()
    out = export(tmp_path)
    assert set(files_in(out)) == {STEPS, "communication_group.json"}
    assert {key[2] for key in read_output(out) if key[0] == STEPS} == {"rank"}


def test_an_earlier_output_is_replaced_and_other_files_stay(tmp_path, export):
    write_job(tmp_path / "job", SMALL)
    folder = export(tmp_path / "job", out=tmp_path / "out") / "cluster_analysis_output"
    (folder / "notes.txt").write_text("mine")
    (folder / "cluster.db").write_text("Insight's cache")
    export(tmp_path / "job", "db", folder.parent)
    assert set(files_in(folder.parent)) == {"cluster_analysis.db", "notes.txt"}
    export(tmp_path / "job", "db", folder.parent, mode="communication_time")
    assert "ClusterCommunicationMatrix" not in {key[0] for key in read_output(folder.parent)}


def test_another_programs_database_is_not_deleted(tmp_path, export):
    write_job(tmp_path / "job", SMALL)
    (tmp_path / "cluster_analysis_output").mkdir()
    theirs = tmp_path / "cluster_analysis_output/cluster_analysis.db"
    edit_database(theirs, "CREATE TABLE SlowRank (rankId)")
    export(tmp_path / "job", out=tmp_path)
    assert theirs.exists()


def test_a_failed_export_leaves_the_earlier_output(tmp_path, export, monkeypatch):
    write_job(tmp_path / "job", SMALL)
    before = files_in(export(tmp_path / "job", out=tmp_path / "out"))

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fail)
    with pytest.raises(OSError, match="No space"):
        export(tmp_path / "job", out=tmp_path / "out", step=11)
    assert files_in(tmp_path / "out") == before


@pytest.mark.parametrize("form", ["text", "db"])
def test_an_operator_with_two_packet_sizes_counts_once_in_the_totals(tmp_path, export, form):
    def split_packets(content):
        for step in content.values():
            for record in step["collective"].values():
                if "HCCS" not in record["Communication Bandwidth Info"]:
                    continue
                hccs = record["Communication Bandwidth Info"]["HCCS"]
                hccs["Size Distribution"]["0.001"] = [2, 0.5]

    def sizes():
        values = read_output(export(tmp_path / "job", form))
        return {value for key, value in values.items() if key[-1] in ("transit_size", SIZE)}

    captures = write_job(tmp_path / "job", SMALL)
    before = sizes()
    for capture in captures.values():
        edit_json(capture / OUTPUT / "communication.json", split_packets)
    assert len(before) > 1
    assert sizes() == before

"""Reading PyTorch captures, sound and damaged, in both forms."""

import random
from dataclasses import replace

import pytest

from afterrun.core.errors import AfterrunError
from afterrun.profiles.ascend_names import group_hash
from afterrun.simulate.ascend import write_job
from afterrun.simulate.timeline import play
from tests.support import OUTPUT, SMALL, edit_database, edit_json

both_forms = pytest.mark.parametrize("form", ["text", "db"])
STEPS = "SELECT rank, step, computing_ms, communication_ms, free_ms FROM step_times ORDER BY 1, 2"
PAIRS = "SELECT DISTINCT src_rank, dst_rank FROM links WHERE transport <> 'LOCAL'"


def true_pairs(job, ranks):
    timeline = play(job)
    return {(rank, event.peer) for rank in ranks for event in timeline.events(rank)}


def test_group_ids_hash_as_in_real_captures():
    assert group_hash("group_name_19") == "3985310405473756128"


def test_text_and_databases_in_one_job_give_one_answer(tmp_path, load):
    write_job(tmp_path / "text", SMALL)
    write_job(tmp_path / "mixed", SMALL, ranks=range(7))
    write_job(tmp_path / "mixed", SMALL, "db", ranks=[7])
    text, mixed = load(tmp_path / "text"), load(tmp_path / "mixed")
    for view in ("comm_ops", "comm_bandwidth", "comm_packets", "links", "step_times"):
        query = f"SELECT * FROM {view}"
        assert sorted(mixed.rows(query), key=str) == sorted(text.rows(query), key=str) != []
    assert mixed.run.status == "ok"


@both_forms
def test_links_reach_ranks_that_were_not_captured(tmp_path, load, form):
    write_job(tmp_path, SMALL, form, ranks=[1, 6])
    assert set(load(tmp_path).rows(PAIRS)) == true_pairs(SMALL, [1, 6])


@both_forms
def test_without_metadata_each_group_is_mapped_by_its_self_links(tmp_path, load, form):
    write_job(tmp_path, SMALL, form, has_metadata=False)
    assert set(load(tmp_path).rows(PAIRS)) == true_pairs(SMALL, range(8))


def test_a_link_end_that_cannot_be_known_is_not_guessed(tmp_path, load):
    captured = [0, 1, 2, 4, 5, 6, 7]
    write_job(tmp_path, SMALL, ranks=captured, has_metadata=False)
    loaded = load(tmp_path)
    pairs = set(loaded.rows(PAIRS))
    assert {pair for pair in pairs if None not in pair} <= true_pairs(SMALL, captured)
    assert (2, 3) in pairs  # between positions 2 and 4 of the whole job, only rank 3 fits
    assert (1, None) in pairs
    assert loaded.findings("unmapped-links")


@both_forms
def test_sdma_counts_only_for_what_it_adds(tmp_path, load, form):
    (capture,) = write_job(tmp_path, SMALL, form, ranks=[0]).values()
    query = "SELECT transport, sum(size_mb) FROM comm_bandwidth GROUP BY 1"
    before = dict(load(tmp_path).rows(query))
    if form == "db":
        edit_database(
            capture / OUTPUT / "analysis.db",
            "UPDATE CommAnalyzerBandwidth SET transit_size = transit_size + 5 WHERE rowid = 2",
        )
    else:

        def add(content):
            first = next(iter(content["step10"]["collective"].values()))
            first["Communication Bandwidth Info"]["SDMA"]["Transit Size(MB)"] += 5

        edit_json(capture / OUTPUT / "communication.json", add)
    assert "SDMA" not in before
    assert dict(load(tmp_path).rows(query)) == pytest.approx(before | {"SDMA": 5})


@both_forms
@pytest.mark.parametrize(
    ("mode", "has_ops", "has_links"),
    [("communication_time", True, False), ("communication_matrix", False, True)],
)
def test_modes(tmp_path, load, form, mode, has_ops, has_links):
    write_job(tmp_path, SMALL, form)
    loaded = load(tmp_path, mode=mode)
    found = [
        bool(loaded.rows(f"SELECT 1 FROM {view}")) for view in ("comm_ops", "links", "step_times")
    ]
    assert found == [has_ops, has_links, True]


@both_forms
def test_a_selection_filters_everything_and_says_so(tmp_path, load, form):
    write_job(tmp_path, SMALL, form)
    loaded = load(tmp_path, ranks=(1, 2), step=11)
    for view, rank in (("step_times", "rank"), ("comm_bandwidth", "rank"), ("links", "src_rank")):
        assert sorted(loaded.rows(f"SELECT DISTINCT {rank}, step FROM {view}")) == [
            (1, 11),
            (2, 11),
        ]
    assert "partial-analysis" in loaded.codes
    assert "missing-ranks" not in loaded.codes
    assert load(tmp_path, ranks=(1, 99)).findings("missing-ranks")[0].subject["ranks"] == [99]
    with pytest.raises(AfterrunError, match=r"No capture has step 99\. They have: 10-11"):
        load(tmp_path, step=99)


@pytest.mark.parametrize(
    ("form", "name", "damage"),
    [
        ("text", "communication.json", lambda raw: raw[: len(raw) // 2]),
        ("text", "communication.json", lambda raw: b""),
        ("text", "communication.json", lambda raw: b"{}"),
        ("text", "communication.json", lambda raw: b"[" * 100_000),
        ("text", "communication.json", lambda raw: raw.replace(b'(ms)": 0.0', b'(ms)": "x"')),
        (
            "text",
            "communication_matrix.json",
            lambda raw: raw.replace(b'"0-0"', b'"0-99999999999"'),
        ),
        ("text", "step_trace_time.csv", lambda raw: bytes(range(128, 256))),
        ("text", "step_trace_time.csv", lambda raw: raw[:-40]),
        ("db", "analysis.db", lambda raw: raw[: len(raw) // 2]),
        ("text", "step_trace_time.csv", lambda raw: raw.replace(b",11,", b",10,")),
        ("text", "step_trace_time.csv", lambda raw: raw.replace(b",11,", b",11,-")),
        ("db", "analysis.db", lambda raw: b""),
        ("db", "analysis.db", lambda raw: raw[:-10]),
        (
            "text",
            "communication.json",
            lambda raw: raw.replace(b'se Time(ms)": ', b'se Time(ms)": -'),
        ),
        ("db", "ascend_pytorch_profiler_3.db", lambda raw: b"no database" * 20),
    ],
)
def test_a_damaged_file_is_named_and_costs_no_other(tmp_path, load, form, name, damage):
    path = write_job(tmp_path, SMALL, form)[3] / OUTPUT / name
    path.write_bytes(damage(path.read_bytes()))
    loaded = load(tmp_path)
    (finding,) = loaded.findings("unreadable-file")
    assert finding.subject == {"path": str(path), "rank": 3}
    assert loaded.run.status == "failed"
    assert set(loaded.column("SELECT rank FROM comm_ops")) >= {0, 1, 2, 4, 5, 6, 7}


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE CommAnalyzerTime SET elapse_time = 'long' WHERE rowid = 9",
        "UPDATE CommAnalyzerTime SET elapse_time = -1 WHERE rowid = 9",
        "UPDATE CommAnalyzerMatrix SET transit_size = 'big' WHERE rowid = 9",
        "ALTER TABLE CommAnalyzerTime DROP COLUMN wait_time",
    ],
)
def test_a_database_with_wrong_content_is_refused_whole(tmp_path, load, script):
    edit_database(write_job(tmp_path, SMALL, "db")[3] / OUTPUT / "analysis.db", script)
    loaded = load(tmp_path)
    assert [finding.subject["rank"] for finding in loaded.findings("unreadable-file")] == [3]
    assert loaded.read_ranks == [0, 1, 2, 4, 5, 6, 7]


def test_a_file_that_only_one_rank_lacks_is_told(tmp_path, load):
    (write_job(tmp_path, SMALL)[3] / OUTPUT / "communication.json").unlink()
    assert load(tmp_path).findings("incomplete-capture")[0].subject == {"ranks": [3]}


def test_times_without_bandwidth_rows_are_kept(tmp_path, load):
    (capture,) = write_job(tmp_path, SMALL, "db", ranks=[0]).values()
    edit_database(
        capture / OUTPUT / "analysis.db", "DELETE FROM CommAnalyzerBandwidth WHERE step = 'step11'"
    )
    loaded = load(tmp_path)
    assert loaded.column("SELECT DISTINCT step FROM comm_ops") == [10, 11]
    assert loaded.column("SELECT DISTINCT step FROM comm_bandwidth") == [10]


def test_analysis_db_alone_takes_its_rank_and_groups_from_the_json_files(tmp_path, load):
    for rank, capture in write_job(tmp_path, SMALL, "db").items():
        (capture / OUTPUT / f"ascend_pytorch_profiler_{rank}.db").unlink()
    loaded = load(tmp_path)
    assert loaded.column("SELECT stage FROM ranks WHERE is_read") == [0] * 4 + [1] * 4
    assert set(loaded.column("SELECT parallel_name FROM comm_groups")) == {
        "tp",
        "dp",
        "pp",
        "default_group",
    }


def test_a_group_with_a_blank_name_keeps_its_members(tmp_path, load):
    def blank(metadata):
        for group in metadata["parallel_group_info"].values():
            group["group_name"] = ""

    edit_json(write_job(tmp_path, SMALL, ranks=[0])[0] / "profiler_metadata.json", blank)
    assert set(load(tmp_path).rows(PAIRS)) == true_pairs(SMALL, [0])


@pytest.mark.parametrize(
    "arguments",
    ["tp=2", {"data_parallel_size": "two"}, {"world_size": 10**12}, {"data_parallel_size": 3}],
)
def test_senseless_parallel_settings_are_told_and_not_used(tmp_path, load, arguments):
    for capture in write_job(tmp_path, SMALL).values():
        edit_json(
            capture / "profiler_metadata.json", lambda it: it.update(distributed_args=arguments)
        )
    loaded = load(tmp_path)
    assert len(loaded.findings("invalid-metadata")) == 1
    assert loaded.rows("SELECT DISTINCT is_read, dp_index FROM ranks") == [(1, None)]


def test_context_parallelism_has_its_place_in_the_indexes(tmp_path, load):
    sizes = {"data_parallel_size": 2, "context_parallel_size": 2}
    for capture in write_job(tmp_path, replace(SMALL, dp=4)).values():
        edit_json(
            capture / "profiler_metadata.json", lambda it: it["distributed_args"].update(sizes)
        )
    indexes = load(tmp_path).rows("SELECT dp_index, pp_index, tp_index FROM ranks")
    assert indexes == [(rank // 4 % 2, rank // 8, rank % 2) for rank in range(16)]


def without_first_and_last_column(text):
    return "\n".join(",".join(line.split(",")[1:-1]) for line in text.splitlines())


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: text.replace(",", ";").replace(".", ",").encode(),
        lambda text: text.upper().replace("\n", "\r").encode(),
        lambda text: f"Step times, exported\n\n{text}\n,,,,\n".encode(),
        lambda text: "\n".join(
            ",".join(line.split(",")[::-1]) for line in text.splitlines()
        ).encode(),
        lambda text: (text + text.splitlines()[-1]).encode(),
        lambda text: without_first_and_last_column(text).encode(),
    ],
    ids=[
        "bom",
        "utf-16 tabs",
        "german",
        "capitals, cr",
        "title",
        "reordered",
        "a row twice",
        "as in 2023",
    ],
)
def test_a_resaved_step_table_reads_as_the_clean_one(tmp_path, load, resave):
    path = write_job(tmp_path, SMALL, ranks=[0])[0] / OUTPUT / "step_trace_time.csv"
    clean = load(tmp_path).rows(STEPS)
    path.write_bytes(resave(path.read_text()))
    assert load(tmp_path).rows(STEPS) == clean


def test_what_was_not_recorded_is_null(tmp_path, load):
    path = write_job(tmp_path, SMALL, ranks=[0])[0] / OUTPUT / "step_trace_time.csv"
    path.write_text("Step,Computing,Free\n,1500,N/A\n")
    assert load(tmp_path).rows(STEPS) == [(0, None, 1.5, None, None)]


def mutate(path, rng):
    raw = bytearray(path.read_bytes())
    if rng.random() < 0.2:
        del raw[rng.randrange(len(raw) + 1) :]
    for _ in range(rng.choice([1, 3, 20]) if raw else 0):
        raw[rng.randrange(len(raw))] = rng.choice([rng.randrange(256), *b'09-e."'])
    path.write_bytes(raw)


@both_forms
@pytest.mark.parametrize("seed", range(12))
def test_mutated_files_end_in_findings(tmp_path, load, form, seed):
    captures, rng = write_job(tmp_path, SMALL, form), random.Random(seed)
    for capture in list(captures.values())[1:]:
        mutate(rng.choice(sorted(path for path in capture.rglob("*") if path.is_file())), rng)
    loaded = load(tmp_path)
    assert loaded.read_ranks or "several-jobs" in loaded.codes
    assert all(finding.subject["path"] for finding in loaded.findings("unreadable-file"))


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("DELETE FROM CommAnalyzerTime WHERE step = 'step11'", "No operators for step 11"),
        ("DELETE FROM CommAnalyzerMatrix WHERE step = 'step11'", "No link matrices for step 11"),
        ("DROP TABLE CommAnalyzerBandwidth", "No operator has a size"),
    ],
)
def test_a_rank_that_lacks_part_of_its_communication_is_named(tmp_path, load, script, told):
    edit_database(write_job(tmp_path, SMALL, "db")[3] / OUTPUT / "analysis.db", script)
    (finding,) = load(tmp_path).findings("incomplete-capture")
    assert finding.message.startswith(told)
    assert finding.subject == {"ranks": [3]}


def test_a_damaged_rank_still_shows_what_a_sound_one_lacks(tmp_path, load):
    captures = write_job(tmp_path, SMALL, ranks=[0, 1])
    (captures[0] / OUTPUT / "communication_matrix.json").write_text("{")
    (captures[1] / OUTPUT / "communication.json").unlink()
    (finding,) = load(tmp_path).findings("incomplete-capture")
    assert finding.message.startswith("No operators in the capture of rank 1")

"""Which capture stands for which rank."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterrun.core.errors import AfterrunError
from afterrun.jobs.commands import survey
from afterrun.profiles.choice import choose
from afterrun.profiles.model import Capture, Source
from afterrun.simulate.ascend import write_job
from tests.support import OUTPUT, SMALL, edit_json

DAY_S = 86_400


def later(seconds, **changes):
    return replace(SMALL, started_at_s=SMALL.started_at_s + seconds, **changes)


def chosen(folder):
    captures, findings = survey(folder)
    picked = {capture.rank: Path(capture.path) for capture in captures if capture.is_chosen}
    return picked, {finding.code: finding for finding in findings}


def test_each_rank_gets_its_latest_capture(tmp_path):
    write_job(tmp_path, SMALL)
    latest = write_job(tmp_path, later(DAY_S))
    assert chosen(tmp_path) == (latest, {})


def test_a_renamed_capture_is_compared_by_its_recorded_end(tmp_path):
    write_job(tmp_path, SMALL)
    latest = write_job(tmp_path, later(DAY_S))
    latest[3] = latest[3].rename(tmp_path / "rank3_ascend_pt")
    assert chosen(tmp_path) == (latest, {})
    assert "end time" in survey(tmp_path)[0][6].reason


def test_timestamps_of_different_lengths_are_compared_as_times(tmp_path):
    (capture,) = write_job(tmp_path / "spare", SMALL, ranks=[0]).values()
    shutil.copytree(capture, tmp_path / "job/host_1_20250101000000123_ascend_pt")
    newer = shutil.copytree(capture, tmp_path / "job/host_1_20260101000000_ascend_pt")
    assert chosen(tmp_path / "job")[0] == {0: newer}


@pytest.mark.parametrize(
    "again",
    [later(DAY_S), later(30, first_step=50), later(90)],
    ids=["next day", "later steps", "same steps, at once"],
)
def test_a_rank_that_missed_the_last_profiling_is_missing(tmp_path, load, again):
    write_job(tmp_path, SMALL)
    latest = write_job(tmp_path, again, ranks=[0, 1, 2, 4, 5, 6, 7])
    picked, findings = chosen(tmp_path)
    assert picked == latest
    assert findings["missing-ranks"].subject["ranks"] == [3]
    assert 3 not in load(tmp_path).column("SELECT rank FROM step_times")


def test_skewed_clocks_and_time_zones_do_not_split_a_profiling(tmp_path):
    captures = write_job(tmp_path, replace(SMALL, clock_skew_s=200))
    for rank in range(4, 8):
        name = f"node001_{rank}_20260101080000000_ascend_pt"
        captures[rank] = captures[rank].rename(tmp_path / name)
    assert chosen(tmp_path) == (captures, {})


def test_jobs_of_different_shapes_are_not_merged(tmp_path):
    write_job(tmp_path / "a", SMALL)
    small = write_job(tmp_path / "b", later(60, dp=1))
    picked, findings = chosen(tmp_path)
    assert picked == small
    assert set(findings) == {"several-jobs"}


def test_like_jobs_that_ran_side_by_side_are_not_merged(tmp_path):
    write_job(tmp_path / "a", replace(SMALL, seed=1))
    write_job(tmp_path / "b", replace(SMALL, seed=2))
    picked, _ = chosen(tmp_path)
    assert len(picked) == 8
    assert len({path.parent for path in picked.values()}) == 1


def test_deep_linked_and_oddly_named_folders_are_found(tmp_path):
    job = tmp_path / "训练 job [1]"
    write_job(job / "rank_0/dyn_prof_data" / "/".join("abcdefghijkl"), SMALL, ranks=range(4))
    for rank, path in write_job(tmp_path / "elsewhere", SMALL, "db", ranks=range(4, 8)).items():
        (job / f"link{rank}").symlink_to(path)
    (job / "loop").symlink_to(job)
    (job / "._link4").write_bytes(b"\0\5\26\7")
    picked, findings = chosen(job)
    assert (sorted(picked), findings) == (list(range(8)), {})


def test_a_capture_that_was_not_parsed_is_named(tmp_path, load):
    captures = write_job(tmp_path, SMALL)
    shutil.rmtree(captures[5] / OUTPUT)
    (captures[5] / "FRAMEWORK").mkdir()
    loaded = load(tmp_path)
    assert loaded.findings("unparsed-capture")[0].subject == {"ranks": [5]}
    assert 5 not in loaded.read_ranks


def test_a_capture_with_no_rank_is_named(tmp_path):
    (write_job(tmp_path, SMALL)[5] / "profiler_info_5.json").unlink()
    assert set(chosen(tmp_path)[1]) == {"unknown-rank", "missing-ranks"}


def test_missing_ranks_are_known_from_metadata_or_from_gaps(tmp_path):
    write_job(tmp_path / "told", SMALL, ranks=[0, 1])
    write_job(tmp_path / "gap", SMALL, ranks=[0, 3], has_metadata=False)
    assert chosen(tmp_path / "told")[1]["missing-ranks"].subject["ranks"] == [2, 3, 4, 5, 6, 7]
    assert chosen(tmp_path / "gap")[1]["missing-ranks"].subject["ranks"] == [1, 2]


def test_a_rank_table_shows_missing_ranks_and_names_hosts(tmp_path, load):
    write_job(tmp_path, SMALL, ranks=[0, 1], has_metadata=False)
    devices = [{"device_id": str(n), "rank_id": str(n)} for n in range(8)]
    (tmp_path / "table.json").write_text("{}")
    servers = [{"server_id": "big-one", "device": devices}]
    edit_json(
        tmp_path / "table.json", lambda table: table.update(version="1.0", server_list=servers)
    )
    loaded = load(tmp_path)
    assert loaded.findings("missing-ranks")[0].subject["ranks"] == [2, 3, 4, 5, 6, 7]
    assert loaded.column("SELECT DISTINCT host FROM ranks") == ["big-one"]


def test_an_empty_folder_says_what_was_looked_for(tmp_path):
    with pytest.raises(AfterrunError, match=f"Looked at any depth for: .*{OUTPUT}.*msmonitor"):
        survey(tmp_path)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.sampled_from("ab")), unique=True),
    st.randoms(),
)
def test_the_choice_is_of_one_profiling_in_any_order(made, random):
    captures = [
        Capture(
            Source("pytorch", Path(folder, f"{rank}-{day}"), ()), rank, "text", 1e9 + day * DAY_S
        )
        for rank, day, folder in made
    ]
    picked = [choice.capture for choice in choose(captures) if choice.is_chosen]
    assert len({capture.rank for capture in picked}) == len(picked)
    assert {c.named_at_s for c in picked} == {
        1e9 + max(day for _, day, _ in made) * DAY_S for _ in made
    }
    random.shuffle(captures)
    assert [choice.capture for choice in choose(captures) if choice.is_chosen] == picked


def test_results_may_be_linked_from_elsewhere_in_the_job(tmp_path, load):
    capture = write_job(tmp_path, SMALL)[2]
    (capture / OUTPUT).rename(tmp_path / "moved")
    (capture / OUTPUT).symlink_to(tmp_path / "moved")
    assert load(tmp_path).read_ranks == list(range(8))


def test_a_rank_from_a_launch_minutes_before_is_told_by_its_host_or_its_groups(tmp_path):
    write_job(tmp_path / "host", SMALL, ranks=[3])
    write_job(tmp_path / "host", later(200), ranks=[0, 1, 2, 4, 5, 6, 7])
    assert chosen(tmp_path / "host")[1]["missing-ranks"].subject["ranks"] == [3]
    for capture in write_job(tmp_path / "groups", SMALL, ranks=range(4)).values():
        path = capture / "profiler_metadata.json"
        path.write_text(path.read_text().replace('"group_name_0"', '"192.0.2.1%eth0_1_0_17"'))
    write_job(tmp_path / "groups", later(60), ranks=range(4, 8))
    assert chosen(tmp_path / "groups")[1]["missing-ranks"].subject["ranks"] == [0, 1, 2, 3]


@pytest.mark.parametrize(("gap_s", "code"), [(20, "several-jobs"), (DAY_S, "earlier-captures")])
def test_a_folder_that_is_left_out_is_named(tmp_path, gap_s, code):
    write_job(tmp_path / "llama", SMALL)
    write_job(tmp_path / "qwen", later(gap_s))
    assert chosen(tmp_path)[1][code].subject == {"paths": [str(tmp_path / "llama")]}


@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.parametrize("rank", [0, 7])
def test_a_copy_of_one_capture_does_not_displace_the_job(tmp_path, name, rank):
    captures = write_job(tmp_path / "m", SMALL)
    shutil.copytree(captures[rank], tmp_path / name / captures[rank].name)
    assert chosen(tmp_path)[0] == captures

"""Listing folders, staying within a scope, reading text, and scratch space."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterrun.core.errors import UnreadableFileError
from afterrun.core.findings import spans
from afterrun.core.limits import MAX_FOLDER_DEPTH, MAX_SETTINGS_BYTES
from afterrun.core.scope import Scope
from afterrun.core.scratch import published, scratch_folder
from afterrun.core.text import parse_number, read_json
from afterrun.core.tree import scan


def test_a_scan_takes_regular_files_and_says_what_it_could_not_follow(tmp_path):
    job, outside = tmp_path / "job", tmp_path / "job-of-another"
    for folder in (job, outside):
        folder.mkdir()
        (folder / "a.txt").touch()
    (job / ".DS_Store").touch()
    os.mkfifo(job / "pipe.json")
    links = {"inside": job / "a.txt", "out": outside, "loop": job / "loop", "up": job}
    for name, target in links.items():
        (job / name).symlink_to(target)
    tree = scan(job, Scope((job,)))
    assert [folder.files for folder in tree.folders.values()] == [("a.txt", "inside")]
    assert {error.path.name: error.cause for error in tree.refused} == {
        "loop": "the link leads nowhere",
        "out": "it leads outside the job's folder",
    }
    assert job / "out" in scan(job, Scope((job, outside))).folders


def test_nesting_and_size_beyond_the_limits_are_refused(tmp_path):
    tmp_path.joinpath(*["d"] * (MAX_FOLDER_DEPTH + 5)).mkdir(parents=True)
    assert [error.cause for error in scan(tmp_path).refused] == [
        "it lies more than 64 folders deep"
    ]
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_SETTINGS_BYTES + 1)
    with pytest.raises(UnreadableFileError, match="larger than the limit of 64 MiB"):
        read_json(tmp_path / "huge.json", dict)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_json_in_any_unicode_encoding(tmp_path, encoding):
    (tmp_path / "a.json").write_bytes('{"名": 1}\r\n'.encode(encoding))
    assert read_json(tmp_path / "a.json", dict) == {"名": 1}


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'.", "_."]))
def test_numbers_as_spreadsheets_write_them(cents, marks):
    marked = str.maketrans({",": marks[0].strip("_"), ".": marks[1]})
    assert parse_number(f"{cents / 100:,.2f}".translate(marked)) == cents / 100


@pytest.mark.parametrize(
    ("cell", "cause"), [("1,234", "decimals or thousands"), ("inf", "not a number")]
)
def test_a_number_is_not_guessed(cell, cause):
    with pytest.raises(ValueError, match=cause):
        parse_number(cell)


@given(st.sets(st.integers(0, 20), min_size=1))
def test_spans_name_exactly_their_numbers(numbers):
    ends = [[int(end) for end in span.split("-")] for span in spans(numbers).split(", ")]
    assert {n for span in ends for n in range(span[0], span[-1] + 1)} == numbers


def test_scratch_in_use_is_spared_and_leftovers_are_cleared(tmp_path):
    (tmp_path / ".afterrun-left").mkdir()
    (tmp_path / ".afterrun-left/shard").touch()
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first, second}
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_only_once_complete(tmp_path):
    def write_half():
        with published(tmp_path / "out") as draft:
            draft.write_text("ha")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("whole")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]

"""`afterrun.toml`, and what inspection makes of a folder."""

from dataclasses import replace

import pytest

from afterrun.core.errors import AfterrunError
from afterrun.core.scope import Scope
from afterrun.jobs.job import inspect_job
from afterrun.simulate.ascend import write_job
from tests.support import SMALL

CONFIG = "name = \"训练\"\n[inputs]\nprofiles = 'b\\c'\n[thresholds]\nmin_cost_percent = 5\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_config_sets_name_paths_and_thresholds(tmp_path, encoding, line_end):
    write_job(tmp_path / "a", SMALL)
    write_job(tmp_path / "b/c", replace(SMALL, dp=1))
    (tmp_path / "afterrun.toml").write_bytes(CONFIG.replace("\n", line_end).encode(encoding))
    job = inspect_job(tmp_path)
    assert (job.name, len(job.profiles.sources), job.config.thresholds.min_cost_percent) == (
        "训练",
        4,
        5,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('nmae = "x"', "there is no key `nmae`"),
        ("[thresholds]\nmin_cost = 1", "there is no key `min_cost` - at `thresholds`"),
        ("[thresholds]\nmin_cost_percent = -1", "thresholds.min_cost_percent"),
        ("name = x", "not TOML.*line 1"),
        ('[inputs]\nprofiles = "gone"', "afterrun.toml names it, but it does not exist"),
        ('[inputs]\nprofiles = ".."', "leads outside"),
        ('[inputs]\nenv_file = "/etc/hostname"', "leads outside"),
    ],
)
def test_a_wrong_config_names_its_fault(tmp_path, text, cause):
    (tmp_path / "afterrun.toml").write_text(text)
    with pytest.raises(AfterrunError, match=cause):
        inspect_job(tmp_path, scope=Scope((tmp_path,)))


def test_only_a_name_given_on_purpose_joins_folders(tmp_path):
    folders = [tmp_path / day / "profiles" for day in ("monday", "tuesday")]
    for folder in folders:
        write_job(folder, SMALL, ranks=[0])
    assert len({inspect_job(folder).identity for folder in folders}) == 2
    assert len({inspect_job(folder, "gpt").identity for folder in folders}) == 1


def test_a_link_out_of_the_scope_is_an_error_only_if_it_looks_like_input(tmp_path):
    write_job(tmp_path / "job", SMALL, ranks=[0])
    (tmp_path / "job/data").symlink_to(tmp_path)
    (tmp_path / "job/rank1_ascend_pt").symlink_to(write_job(tmp_path / "other", SMALL)[1])
    job = inspect_job(tmp_path / "job", scope=Scope((tmp_path / "job",)))
    assert [finding.code for finding in job.findings] == ["unreadable-file", "not-checked"]
    assert len(job.profiles.sources) == 1


def test_a_link_to_a_file_that_is_no_input_does_not_fail_the_job(tmp_path):
    write_job(tmp_path / "job", SMALL, ranks=[0])
    (tmp_path / "job/tokenizer.json").symlink_to(tmp_path / "models/tokenizer.json")
    job = inspect_job(tmp_path / "job", scope=Scope((tmp_path / "job",)))
    assert [finding.severity for finding in job.findings] == ["warning"]


def test_what_cannot_be_read_under_a_named_folder_is_told(tmp_path):
    (capture,) = write_job(tmp_path / "elsewhere", SMALL, ranks=[0]).values()
    (capture / "profiler_metadata.json").unlink()
    (capture / "profiler_metadata.json").symlink_to("gone")
    (tmp_path / "job").mkdir()
    (tmp_path / "job/afterrun.toml").write_text("[inputs]\nprofiles = '../elsewhere'")
    assert [finding.code for finding in inspect_job(tmp_path / "job").findings] == [
        "unreadable-file"
    ]

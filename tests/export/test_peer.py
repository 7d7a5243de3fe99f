"""Against msprof-analyze itself. `make conformance` installs it and runs these."""

import os
import subprocess
from dataclasses import replace

import pytest

from afterrun.simulate.ascend import write_job
from tests.export.cluster_output import differences, read_output
from tests.export.test_cluster import MATRIX, RATIOS
from tests.profiles.other_kinds import write_mindspore, write_msprof
from tests.support import SMALL, afterrun

PEER = os.environ.get("MSPROF_ANALYZE")
pytestmark = pytest.mark.skipif(not PEER, reason="MSPROF_ANALYZE does not name the program")


def peer(*arguments):
    done = subprocess.run([PEER, *arguments], capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def compared(folder):
    afterrun("analyze", "-d", folder / "job", "-o", folder / "ours")
    peer("cluster", "-m", "all", "-d", folder / "job", "-o", folder / "theirs")
    return differences(read_output(folder / "ours"), read_output(folder / "theirs"))


@pytest.mark.parametrize("form", ["text", "db"])
@pytest.mark.parametrize("shape", [{}, {"tp": 4, "dp": 4, "pp": 4}], ids=["8 ranks", "64 ranks"])
def test_simulated_jobs(tmp_path, form, shape):
    write_job(tmp_path / "job", replace(SMALL, books_wait_as_idle=False, **shape), form)
    assert {key[-1] for key in compared(tmp_path)} == (RATIOS if form == "db" else set())


def test_msprof_text_differs_only_in_keeping_kinds_apart(tmp_path):
    for rank in (0, 1):
        write_msprof(tmp_path / "job", rank, "text")
    labels = {(key[0], key[3].partition("-")[0]) for key in compared(tmp_path)}
    assert labels == {(MATRIX, "reduce"), (MATRIX, "reducescatter")}


@pytest.mark.parametrize("write", [lambda *it: write_msprof(*it, "db"), write_mindspore])
def test_msprof_databases_differ_only_in_picks_and_the_bubble(tmp_path, write):
    for rank in (0, 1):
        write(tmp_path / "job", rank)
    found = {key[2] if "Matrix" in key[0] else key[-1] for key in compared(tmp_path)}
    picks = {f"hcom_allReduce-{pick}" for pick in ("top1", "middle", "bottom1", "bottom2")}
    assert found == {*picks, "bubble", "stage", "communication_not_overlapped_and_exclude_receive"}


@pytest.mark.parametrize("form", ["text", "db"])
def test_the_advisor_runs_its_cluster_checks_on_our_output(tmp_path, form):
    write_job(tmp_path / "job", replace(SMALL, slow_ranks={5: 1.5}), form)
    afterrun("analyze", "-d", tmp_path / "job", "-o", tmp_path / "out")
    ours = {
        path: path.read_bytes() for path in (tmp_path / "out/cluster_analysis_output").iterdir()
    }
    printed = peer("advisor", "all", "-d", tmp_path / "job", "-o", tmp_path / "out", "-l", "en")
    assert {path: path.read_bytes() for path in ours} == ours  # it did not make its own
    assert "slow rank" in printed.lower()
    assert "slow link" in printed.lower()

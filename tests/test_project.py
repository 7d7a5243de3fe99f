"""The docs are true to the code, and the wheel is usable alone."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

from afterrun.cli.app import app
from afterrun.core import limits
from afterrun.jobs.job import open_job
from afterrun.simulate.ascend import write_job
from afterrun.store.query import query_rows
from scripts.generate_docs import DOCS, PARTS, generated
from tests.support import PROJECT, SMALL

PAGES = [*PROJECT.glob("*.md"), *DOCS.glob("*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


@pytest.mark.parametrize("name", PARTS)
def test_generated_tables_are_current(name):
    assert (DOCS / name).read_text() == generated(name), "run `make docs`"


def test_every_command_in_the_docs_parses_and_every_query_runs(tmp_path, load):
    write_job(tmp_path, SMALL)
    store = load(tmp_path).store
    scripts = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    calls = re.findall(r'^afterrun ((?:"[^"]*"|[^\n"&|>#])*)', scripts, re.M)
    assert len(calls) > 15
    for words in map(shlex.split, calls):
        app.parse_args(words, print_error=False, exit_on_error=False)
    queries = [shlex.split(call)[1] for call in calls if call.startswith("query")]
    for sql in queries + [block for page in PAGES for block in blocks(page, "sql")]:
        with query_rows(store, sql) as (columns, _):
            assert columns


def test_the_python_and_toml_examples_work(tmp_path):
    write_job(tmp_path / "jobs/gpt", SMALL)
    (example,) = blocks(DOCS / "store.md", "python")
    (tmp_path / "example.py").write_text(f"{example}\nprint(len(slowest), links.shape[0] > 0)")
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("8 True\n", "")
    for config in (block for page in PAGES for block in blocks(page, "toml")):
        (tmp_path / "afterrun.toml").write_text(config)
        assert open_job(tmp_path).config.name == tomllib.loads(config).get("name", "")


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if heading:
                titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
                assert heading in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in titles]
    readme = (PROJECT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name}" not in readme] == []


def test_the_stated_limits_are_those_in_force():
    stated = (DOCS / "inputs.md").read_text().partition("## Limits")[2]
    for name, value in vars(limits).items():
        if name.endswith("_BYTES"):
            assert f"{value >> 20} MiB" in stated or f"{value >> 30} GiB" in stated, name
        elif name.startswith("MAX_"):
            assert f"{value:,}" in stated, name


def test_the_wheel_holds_everything_under_one_name(tmp_path):
    leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in ("src", "flows", "tasks"):
        shutil.copytree(PROJECT / name, tmp_path / name, symlinks=True, ignore=leftovers)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, tmp_path)
    expected = {
        os.path.relpath(os.path.join(folder, name), tmp_path / "src")
        for folder, _, names in os.walk(tmp_path / "src", followlinks=True)
        for name in names
    }
    for name in ("flows", "tasks"):
        (tmp_path / "src/afterrun" / name).unlink()  # as in an archive, which has no links
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert {it for it in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in it} == expected

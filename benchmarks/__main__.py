"""Run the benchmarks, and write their table into docs/benchmarks.md."""

import argparse
import compileall
import importlib
import json
import os
import platform
import re
import sqlite3
from dataclasses import asdict
from pathlib import Path

import psutil

import afterrun
from scripts.markdown import table, with_generated

PARTS = (
    "profiles",
    "flows",
    "partitions",
    "legacy",
    "launch",
    "traces",
    "accuracy",
    "report",
    "store",
)
PROJECT = Path(__file__).parent.parent


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {os.cpu_count()} cores ({model[1] if model else platform.machine()}),"
        f" {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()},"
        f" Python {platform.python_version()} and SQLite {sqlite3.sqlite_version}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--work", type=Path, default=PROJECT / "build/benchmarks")
    given = parser.parse_args()
    work = given.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    compileall.compile_dir(Path(afterrun.__file__).parent, quiet=1)  # as an installed package is
    for part in given.parts or PARTS:
        figures = importlib.import_module(f"benchmarks.{part}").figures(work)
        print(*figures, sep="\n", flush=True)
        (work / f"{part}.json").write_text(json.dumps([asdict(figure) for figure in figures]))
    saved = [work / f"{part}.json" for part in PARTS]
    if all(path.exists() for path in saved):
        verdicts = {True: ": met", False: ": **missed**", None: ""}
        rows = [
            (
                it["case"],
                it["ours"],
                it["other"],
                it["result"],
                it["target"] + verdicts[it["is_met"]],
            )
            for path in saved
            for it in json.loads(path.read_text())
        ]
        content = table(("Case", "afterrun", "Compared with", "Result", "Target"), rows)
        page = PROJECT / "docs/benchmarks.md"
        page.write_text(with_generated(page.read_text(), "figures", f"{hardware()}\n\n{content}"))


if __name__ == "__main__":
    main()

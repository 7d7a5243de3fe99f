"""Commands on a store that holds a year of nights, and on one large run."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

from afterrun import api
from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario
from benchmarks.measure import AFTERRUN, Cost, Figure, made_once, measure
from benchmarks.profiles import STANDARD, captures

NIGHTLY = Scenario(tp=4, dp=2, pp=2)
NIGHTS = 365


def figures(work: Path) -> list[Figure]:
    year = made_once(work / "year", _write_year)
    large = made_once(
        work / "large", lambda it: api.analyze(captures(work, STANDARD), store=it / "store.db")
    )
    store, out = work / "store-copy.db", work / "store-out"
    view = "import sys; from afterrun import api; api.view('comm_ops', store=sys.argv[-1])"
    on_year = {
        "`analyze`, one more night": [AFTERRUN, "analyze", "-d", year / "job", "--force"],
        "`history`": [AFTERRUN, "history", "job"],
        "`compare`": [AFTERRUN, "compare", 1, NIGHTS],
        "`report`": [AFTERRUN, "report", "-o", out / "report.html"],
        "`query` of one run's links": [
            AFTERRUN,
            "query",
            "SELECT * FROM links WHERE run_id = 99",
            "--json",
        ],
        "`prune` of all but one": [AFTERRUN, "prune", "--keep-last", 1],
    }
    on_large = {
        "`query` of all operators as CSV": [
            AFTERRUN,
            "query",
            "SELECT * FROM comm_ops",
            "--format",
            "csv",
        ],
        "`export` to Parquet": [AFTERRUN, "export", "--format", "parquet", "-o", out],
        "`api.view` of all operators": [sys.executable, "-c", view],
    }
    cases = (
        (year, on_year, f"{NIGHTS} nights of 16 ranks"),
        (large, on_large, "the 64 ranks of text"),
    )
    return [
        Figure(f"{name}, {held}", str(_on_copy(folder / "store.db", store, command)))
        for folder, commands, held in cases
        for name, command in commands.items()
    ]


def _on_copy(original: Path, store: Path, command: list) -> Cost:
    return measure(
        [*command, "--store", store], before=lambda: shutil.copy(original, store), repeats=3
    )


def _write_year(folder: Path) -> None:
    for night in range(NIGHTS):
        shutil.rmtree(folder / "job", ignore_errors=True)
        started_at_s = NIGHTLY.started_at_s + night * 86_400
        write_job(folder / "job", replace(NIGHTLY, seed=night, started_at_s=started_at_s))
        api.analyze(folder / "job", store=folder / "store.db")

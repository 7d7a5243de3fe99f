"""Writing the report of a usual job and of a large one, and opening the large one."""

import shutil
import statistics
import subprocess
import time
from pathlib import Path

from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario
from benchmarks.measure import AFTERRUN, Figure, made_once, measure
from tests.browser import browser_page

MAX_USUAL_S, MAX_LARGE_S, MAX_LARGE_MB, MAX_OPENING_S = 1.5, 5, 10, 3


def figures(work: Path) -> list[Figure]:
    usual, _ = _writing(work, 64, MAX_USUAL_S)
    large, report = _writing(work, 1024, MAX_LARGE_S)
    size_mb = report.stat().st_size / 1e6
    size = Figure(
        "Size of that report",
        f"{size_mb:.1f} MB",
        target=f"under {MAX_LARGE_MB} MB",
        is_met=size_mb < MAX_LARGE_MB,
    )
    return [usual, large, size, _opening(report)]


def _writing(work: Path, rank_count: int, max_s: float) -> tuple[Figure, Path]:
    # Few operators: the report reads summaries, whose size follows the ranks and links alone.
    job = Scenario(
        tp=8,
        dp=rank_count // 32,
        pp=4,
        microbatches=2,
        layers=2,
        layer_ms=20,
        slow_ranks={37: 1.3},
        slow_links={(2, 10): 5.0},
    )
    folder = made_once(work / f"report-{rank_count}", lambda path: write_job(path, job, "db"))
    store, report = folder.with_suffix(".db"), folder.with_suffix(".html")
    store.unlink(missing_ok=True)
    analysis = [AFTERRUN, "analyze", "-d", folder, "--store", store]
    subprocess.run(analysis, check=True, capture_output=True)
    cost = measure([AFTERRUN, "report", "--store", store, "-o", report])
    case = f"`report`, {rank_count:,} ranks"
    return Figure(case, str(cost), target=f"under {max_s} s", is_met=cost.wall_s < max_s), report


def _opening(report: Path) -> Figure:
    case, target = "Opening it in Chromium, until every chart is drawn", f"under {MAX_OPENING_S} s"
    if not shutil.which("chromium"):
        return Figure(case, "not measured: no `chromium` on PATH", target=target)
    opening_s = statistics.median(_opening_s(report) for _ in range(5))
    return Figure(case, f"{opening_s:.2f} s", target=target, is_met=opening_s < MAX_OPENING_S)


def _opening_s(report: Path) -> float:
    """In a new browser, which has compiled none of the scripts before."""
    with browser_page() as page:
        started = time.perf_counter()
        page.goto(report.absolute().as_uri())
        page.wait_for_function("() => document.body.classList.contains('drawn')")
        return time.perf_counter() - started

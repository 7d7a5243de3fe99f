"""`afterrun analyze` against `msprof-analyze cluster`, and on jobs of other shapes."""

import sys
from dataclasses import replace
from pathlib import Path

from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario
from benchmarks.measure import (
    AFTERRUN,
    Figure,
    made_once,
    measure,
    measure_in_turns,
    remover,
    tool_environment,
)

# 64 ranks, 3 steps, 800 operators a step.
STANDARD = Scenario(tp=8, dp=4, pp=2, microbatches=8, layers=48, buckets=10)
SHAPES = {
    "8 ranks, 130 operators": Scenario(steps=2),
    "64 ranks with a slow rank and a slow link": replace(
        STANDARD, slow_ranks={37: 1.2}, slow_links={(2, 3): 3}
    ),
    "2,048 ranks, 30 operators": Scenario(tp=8, dp=64, pp=4, steps=1, microbatches=2, layers=5),
    "4 ranks, 160,000 operators": Scenario(tp=2, dp=2, pp=1, steps=20, microbatches=40, layers=100),
}
# Form -> the least ratio and the most memory, without and with `-o`.
TARGETS = {"text": ((30, 400), (15, 500)), "db": ((7, 400), (5, 500))}


def captures(work: Path, job: Scenario, form: str = "text") -> Path:
    name = f"ascend-{job.world_size}x{job.steps}x{job.layers}-{len(job.slow_ranks)}-{form}"
    return made_once(work / name, lambda folder: write_job(folder, job, form))


def analysis(work: Path, folder: Path) -> list[str | Path]:
    return [AFTERRUN, "analyze", "-d", folder, "--store", work / "out/store.db"]


def figures(work: Path) -> list[Figure]:
    peer = tool_environment(work, "msprof-analyze", "msprof-analyze==26.2.0") / "msprof-analyze"
    found, fresh = [], remover(work / "out")
    for form, targets in TARGETS.items():
        folder = captures(work, STANDARD, form)
        size_mb = sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
        command = [peer, "cluster", "-m", "all", "-d", folder, "-o", work / "out"]
        plain = analysis(work, folder)
        commands = [command, plain, [*plain, "-o", work / "out"]]
        theirs, *own = measure_in_turns(commands, before=fresh)
        for title, ours, (least, most_mb) in zip(
            ("analyze", "analyze -o"), own, targets, strict=True
        ):
            ratio = theirs.wall_s / ours.wall_s
            case = f"`{title}`, 64 ranks, 2,400 operators, {size_mb:.0f} MB of {form}"
            target = f"{least}x, under {most_mb} MB"
            is_met = ratio >= least and ours.total_mb < most_mb
            other = f"msprof-analyze: {theirs}"
            found.append(Figure(case, str(ours), other, f"{ratio:.1f}x faster", target, is_met))
    found.append(_scaling(work))
    for shape, job in SHAPES.items():
        cost = measure(analysis(work, captures(work, job)), before=fresh, repeats=3)
        found.append(Figure(f"`analyze`, {shape}", str(cost)))
    call = "import sys; from afterrun import api; api.analyze(sys.argv[1], store=sys.argv[2])"
    command = [sys.executable, "-c", call, captures(work, STANDARD), work / "out/store.db"]
    found.append(
        Figure(
            "`api.analyze`, the 64 ranks of text",
            str(measure(command, before=fresh)),
        )
    )
    found.append(
        Figure("`ranks`, the 64 ranks of text", str(measure([AFTERRUN, "ranks", "-d", command[3]])))
    )
    start = measure([AFTERRUN, "--help"])
    return [*found, Figure("`--help`", str(start), target="under 0.3 s", is_met=start.wall_s < 0.3)]


def _scaling(work: Path) -> Figure:
    commands = [analysis(work, captures(work, job)) for job in (STANDARD, replace(STANDARD, dp=40))]
    small, large = measure_in_turns(commands, before=remover(work / "out"), repeats=3)
    time, memory = large.wall_s / small.wall_s, large.total_mb / small.total_mb
    result = f"{time:.1f}x the time, {memory:.1f}x the memory"
    is_met = time <= 11 and memory <= 2
    return Figure(
        "`analyze`, 640 ranks of text", str(large), f"64 ranks: {small}", result, "11x, 2x", is_met
    )

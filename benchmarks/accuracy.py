"""How often diagnosis names the planted fault, on simulated jobs read from their files.

The truth about a fault's cost is the same job, with the same noise, played without the fault.
`python -m benchmarks.accuracy FIRST_SEED COUNT` lists the jobs that it gets wrong.
"""

import math
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from afterrun.core.findings import Finding
from afterrun.jobs.commands import analyze
from afterrun.jobs.resources import Resources
from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario
from afterrun.simulate.timeline import play
from benchmarks.measure import Figure

SEEDS = range(50_000, 50_900)  # the method was tuned on lower seeds
MIN_COST = 0.03  # of a step

RANK_FAULTS = ("slower", "late at each operator", "late once a step", "two ranks", "a host")
LINK_FAULTS = ("link one way", "link both ways")
_LAYOUTS = list(product((1, 2, 4, 8), (1, 2, 3, 4, 8, 16, 32), (1, 2, 4, 8)))

Culprit = int | frozenset[int]  # a rank, or the ends of a link


@dataclass(frozen=True)
class Case:
    fault: str
    job: Scenario
    ranks: Sequence[int]  # those that are captured
    has_metadata: bool
    culprits: frozenset[Culprit] = frozenset()
    cost_ms: float = 0.0


@dataclass(frozen=True)
class Outcome:
    case: Case
    findings: Sequence[Finding]  # slow ranks and links

    @property
    def named(self) -> set[Culprit]:
        subjects = [finding.subject for finding in self.findings]
        return {s.get("rank", frozenset((s.get("src_rank"), s.get("dst_rank")))) for s in subjects}

    @property
    def is_right(self) -> bool:
        return self.named == self.case.culprits and len(self.findings) == len(self.named)

    @property
    def cost_error(self) -> float | None:
        """Of the middle of the range, as a share of the truth; for jobs with one fault."""
        if len(self.case.culprits) != 1 or not self.is_right:
            return None
        return abs(statistics.fmean(self.findings[0].cost_ms or ()) / self.case.cost_ms - 1)


def healthy_job(rng: random.Random, seed: int) -> Scenario:
    most = rng.choices((8, 16, 64, 256), (6, 6, 5, 1))[0]
    sizes = range(max(4, most // 4 + 1), most + 1)
    # A rank can only be judged against another of its stage.
    tp, dp, pp = rng.choice([it for it in _LAYOUTS if math.prod(it) in sizes and it[0] * it[1] > 1])
    return Scenario(
        tp=tp,
        dp=dp,
        pp=pp,
        seed=seed,
        steps=rng.choice((1, 1, 2, 3, 5, 10) if most < 256 else (1, 2, 3)),
        microbatches=rng.choice((2, 4, 8) if most < 64 else (2, 4)),
        layers=rng.choice((2, 4, 6)),
        layer_ms=rng.choice((1.0, 2.0, 8.0)),
        buckets=rng.choice((1, 2, 6)),
        devices_per_host=rng.choice((4, 8)),
        noise=rng.choice((0.005, 0.02, 0.05, 0.1)),
        spike_share=rng.choice((0, 0, 0.02)),
        clock_skew_s=rng.choice((0, 3, 30)),
        books_wait_as_idle=rng.random() < 0.7,
        batches_p2p=rng.random() < 0.6,
        overlaps_gradients=rng.random() < 0.25,
        start_error_ms=rng.choice((0,) * 8 + (0.05, 2.0)),
        stage_load={rng.randrange(pp): rng.uniform(1.05, 1.5)} if rng.random() < 0.3 else {},
        slow_in=rng.choice(("computing", "free")),
    )


def _planted(job: Scenario, fault: str, where: Sequence[int], strength: float) -> Scenario:
    if fault in LINK_FAULTS:
        ends = [(where[0], where[1]), (where[1], where[0])][: LINK_FAULTS.index(fault) + 1]
        return replace(job, slow_links=dict.fromkeys(ends, 1 + 20 * strength))
    if fault == "late at each operator":
        return replace(job, late_ms={where[0]: strength * job.layer_ms})
    if fault == "late once a step":
        work_ms = 3 * job.layer_ms * job.layers * job.microbatches
        return replace(job, late_once_ms={where[0]: strength * work_ms})
    return replace(job, slow_ranks=dict.fromkeys(where, 1 + strength))


def _place(rng: random.Random, job: Scenario, fault: str) -> list[int]:
    """The ranks at fault, or a link's ends. At most half of a stage is slow."""
    rank, width = rng.randrange(job.world_size), job.tp * job.dp
    if fault in LINK_FAULTS:
        rings = ((1, job.tp), (job.tp, job.dp), (width, job.pp))
        stride, size = rng.choice([ring for ring in rings if ring[1] > 1])
        first = rank - rank // stride % size * stride
        rank = first + rng.randrange(size - 1) * stride
        return [rank, rank + stride]
    if fault == "two ranks" and width >= 4:
        return rng.sample(range(job.world_size), 2)
    if fault == "a host" and width >= 2 * job.devices_per_host:
        return [other for other in range(job.world_size) if job.host_of(other) == job.host_of(rank)]
    return [rank]


def make_case(seed: int) -> Case:
    """Every third job is healthy. In the others, each fault costs 3% to about 30% of a step."""
    rng = random.Random(seed)
    job = healthy_job(rng, seed)
    ranks, has_metadata = list(range(job.world_size)), rng.random() < 0.6
    is_partial = job.tp * job.dp >= 4 and rng.random() < 0.25
    lost = set(rng.sample(ranks, rng.randint(1, job.world_size // 4))) if is_partial else set()
    if seed % 3 == 0:
        job = replace(job, load_spread=rng.choice((0, 0, 0, 0, 0.03, 0.1)))
        return Case("healthy", job, sorted(set(ranks) - lost), has_metadata)

    fault = rng.choice(RANK_FAULTS + LINK_FAULTS)
    where, sound_ms = _place(rng, job, fault), statistics.fmean(play(job).step_ms)
    aim, strength = MIN_COST * 8 ** rng.random(), 0.02
    alone = [[rank] for rank in where] if fault == "two ranks" else [where]

    def step_ms(ranks: Sequence[int]) -> float:
        return statistics.fmean(play(_planted(job, fault, ranks, strength)).step_ms)

    while (cost := 1 - sound_ms / min(map(step_ms, alone))) < aim:
        strength *= min(max(aim / max(cost, 1e-9), 1.1), 2)
    if len(where) > 1 and fault in RANK_FAULTS and job.tp * job.dp <= 2 * len(where):
        lost = set()  # or most of the captured stage might be slow
    culprits = [frozenset(where)] if fault in LINK_FAULTS else where
    return Case(
        fault if len(where) > 1 or fault in RANK_FAULTS[:3] else "slower",
        _planted(job, fault, where, strength),
        sorted(set(ranks) - (lost - set(where))),
        has_metadata,
        frozenset(culprits),
        step_ms(where) - sound_ms,
    )


def evaluate(work: Path, seed: int) -> Outcome:
    case, folder = make_case(seed), work / f"accuracy-{seed}"
    shutil.rmtree(folder, ignore_errors=True)
    form = "db" if seed % 4 == 0 else "text"
    write_job(folder / "job", case.job, form, ranks=case.ranks, has_metadata=case.has_metadata)
    run = analyze(folder / "job", Resources(folder / "store.db", workers=1))
    shutil.rmtree(folder)
    if failures := [
        it for it in run.findings if it.severity == "error" or it.code == "not-checked"
    ]:
        raise RuntimeError(f"Seed {seed}: {failures[0].message} {failures[0].advice}")
    return Outcome(case, [it for it in run.findings if it.code in ("slow-rank", "slow-link")])


def evaluate_all(work: Path, seeds: Iterable[int]) -> list[Outcome]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(partial(evaluate, work), seeds))


def summarise(outcomes: Sequence[Outcome]) -> list[Figure]:
    faulty = [it for it in outcomes if it.case.culprits]
    healthy = [it for it in outcomes if not it.case.culprits]
    right, alarms = sum(it.is_right for it in faulty), sum(not it.is_right for it in healthy)
    errors = sorted(error for it in faulty if (error := it.cost_error) is not None)
    error, high_error = statistics.median(errors), errors[len(errors) * 9 // 10]
    return [
        Figure(
            "Diagnosis: exactly the planted ranks or link are named, in simulated jobs",
            f"{right} of {len(faulty)}",
            result=f"{right / len(faulty):.1%}",
            target="at least 98%",
            is_met=right >= 0.98 * len(faulty),
        ),
        Figure(
            "Diagnosis: healthy simulated jobs that get a slow rank or link",
            f"{alarms} of {len(healthy)}",
            result=f"{alarms / len(healthy):.1%}",
            target="at most 1%",
            is_met=alarms <= 0.01 * len(healthy),
        ),
        Figure(
            f"Diagnosis: error of the cost, in {len(errors)} jobs with one fault",
            f"{error:.1%} at the median, {high_error:.1%} at the 90th percentile",
            result=f"{error:.1%}",
            target="at most 10% at the median",
            is_met=error <= 0.1,
        ),
    ]


def figures(work: Path) -> list[Figure]:
    return summarise(evaluate_all(work, SEEDS))


def main(first_seed: int, count: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        outcomes = evaluate_all(Path(work), range(first_seed, first_seed + count))
    for outcome in outcomes:
        if not outcome.is_right:
            print(outcome.case, "named", outcome.named or "nothing", end="\n\n")
    for figure in summarise(outcomes):
        print(f"{figure.case}: {figure.ours}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

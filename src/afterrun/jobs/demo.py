"""The demo: an example job with planted faults, and healthy nights before it to compare with."""

from collections.abc import Sequence
from pathlib import Path

from afterrun.core.findings import Finding
from afterrun.jobs.commands import read_profiles
from afterrun.jobs.job import inspect_job
from afterrun.jobs.record import record
from afterrun.jobs.resources import Resources
from afterrun.jobs.work import check_launch, open_work
from afterrun.simulate.demo import SLOW_LINK, SLOW_RANK, write_night

_EARLIER_NIGHTS = 5


def prepare(parent: Path, resources: Resources) -> Path:
    """Store the earlier nights, and return the job's folder as it is tonight."""
    folder = parent / "example-job"
    for nights_ago in range(_EARLIER_NIGHTS, 0, -1):
        write_night(folder, nights_ago)
        with open_work(inspect_job(folder), resources) as work:
            outcomes, roster = read_profiles(work)
            outcomes += filter(None, [check_launch(work, roster)])
            record(resources.store, work.job, outcomes)
    write_night(folder, 0)
    return folder


def missed_faults(findings: Sequence[Finding]) -> list[str]:
    def has(code: str, **subject: int) -> bool:
        return any(f.code == code and subject.items() <= f.subject.items() for f in findings)

    is_found = {
        "the slow rank": has("slow-rank", rank=SLOW_RANK),
        "the slow link": has("slow-link", src_rank=SLOW_LINK[0], dst_rank=SLOW_LINK[1]),
        "the regression": has("regression"),
        "the damaged partition": any("partition" in f.subject for f in findings),
    }
    return [fault for fault, found in is_found.items() if not found]

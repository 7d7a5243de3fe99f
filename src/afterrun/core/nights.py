"""What a night made of each job: the nightly flow's result, and the rows of its index page."""

from collections.abc import Iterable
from dataclasses import dataclass

from afterrun.core.findings import Finding, Status, status_of


@dataclass(frozen=True)
class JobNight:
    """`run_id` is `None` for a job that has no run to show. `note` says why it was skipped."""

    job: str
    folder: str
    run_id: int | None
    findings: tuple[Finding, ...]
    is_skipped: bool = False
    note: str = ""

    @property
    def status(self) -> Status:
        return status_of(self.findings)


def worst_nights_first(nights: Iterable[JobNight]) -> list[JobNight]:
    """By status, then by the step time that the job's findings cost."""

    def badness(night: JobNight) -> tuple[int, float]:
        cost_ms = max((sum(finding.cost_ms or ()) for finding in night.findings), default=0)
        return ("ok", "warning", "failed").index(night.status), cost_ms

    return sorted(nights, key=badness, reverse=True)

"""Hosts, devices and links that were slow on several nights, in one job or in several."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from afterrun.core.findings import Finding, counted, some
from afterrun.diagnosis import codes
from afterrun.diagnosis.nights import analyses, job_of
from afterrun.diagnosis.summary import Culprit, rows_of
from afterrun.store import bulk
from afterrun.store.tables.diagnosis import culprit
from afterrun.store.tables.runs import by_run, job, run, run_result

_HOST_ADVICE = (
    "Look at what its ranks share: CPUs, cooling, power and other processes. "
    "If other hosts have no slow ranks, have this one tested."
)


class _Part(NamedTuple):
    """Where hosts are not known, a rank is the same part only within its job."""

    kind: Literal["host", "device", "rank", "link"]
    name: str
    job_id: int | None = None


class _Sighting(NamedTuple):
    run_id: int
    job_id: int
    job: str
    digest: str
    night_at: str
    culprit: Culprit


@dataclass(frozen=True)
class Offender:
    kind: str  # `host`, `device`, `link`, or `rank` where the captures name no host
    name: str
    night_count: int
    jobs: tuple[str, ...]
    run_ids: tuple[int, ...]
    first_at: str
    last_at: str
    subject: dict[str, Any]  # of its last sighting


def repeat_offenders(connection: Connection) -> list[Offender]:
    """Over the whole store, the most frequent first."""
    return sorted(_offenders(connection).values(), key=lambda it: (-it.night_count, it.name))


def _offenders(connection: Connection, *only: ColumnElement[bool]) -> dict[_Part, Offender]:
    """`only` narrows the sightings."""
    sighted = by_run(culprit, run.c.job_id).join(run, run.c.run_id == run_result.c.run_id)
    jobs = select(sighted.where(*only).subquery().c.job_id)
    nights = analyses(run.c.job_id.in_(jobs))
    query = (
        select(*run.c["run_id", "job_id"], job.c.name, *nights.c["digest", "night_at"])
        .add_columns(*culprit.c[Culprit._fields])
        .join_from(nights, culprit, culprit.c.result_id == nights.c.result_id)
        .join(run, run.c.run_id == nights.c.run_id)
        .join(job)
        .where(nights.c.standing == 1, *only)
    )
    sightings = defaultdict(list)
    for row in bulk.tuples(connection, query.order_by(nights.c.night_at)):
        sighting = _Sighting._make((*row[:5], Culprit._make(row[5:])))
        for part in _parts(sighting.culprit, sighting.job_id):
            sightings[part].append(sighting)
    # A host answers for its devices, unless it is always the same one.
    return {
        part: _offender(part, seen)
        for part, seen in sightings.items()
        if _night_count(seen) > 1 and (part.kind != "host" or _is_whole_host(seen))
    }


def offender_findings(connection: Connection, run_id: int) -> Iterator[Finding]:
    """For those that are slow in this run."""
    own = [Culprit._make(row) for row in rows_of(connection, culprit, run_id)]
    if not own:
        return
    job_id = job_of(connection, run_id)
    hosts = {host for each in own for host in (each.host, each.dst_host)} - {None}
    near = _offenders(connection, culprit.c.host.in_(hosts) | (run.c.job_id == job_id))
    parts = dict.fromkeys(part for each in own for part in _parts(each, job_id))
    involved = [near[part] for part in parts if part in near]
    named_devices = Counter(each.subject["host"] for each in involved if each.kind == "device")
    for each in involved:
        # Say it once: by the device if one stands out, else by the host.
        if each.kind in ("host", "device"):
            is_one_device = named_devices[each.subject["host"]] == 1
            if is_one_device != (each.kind == "device"):
                continue
        first, last = each.first_at[:10], each.last_at[:10]
        when = f"on {first}" if first == last else f"from {first} to {last}"
        is_host = each.kind == "host"
        yield codes.REPEAT_OFFENDER(
            f"{each.kind.capitalize()} {each.name} {'had a slow rank' if is_host else 'was slow'} "
            f"{each.night_count:,} times {when}, "
            f"in {counted(len(each.jobs), 'job')}: {some(each.jobs)}.",
            advice=_HOST_ADVICE if is_host else None,
            nights=each.night_count,
            **each.subject,
        )


def _parts(seen: Culprit, job_id: int) -> Iterator[_Part]:
    def is_placed(host: str | None, device: int | None) -> bool:
        return host is not None and device is not None

    if not seen.is_link:
        if seen.host is None:
            yield _Part("rank", str(seen.rank), job_id)
            return
        yield _Part("host", seen.host)
        if seen.device is not None:
            yield _Part("device", f"{seen.device} of {seen.host}")
    elif is_placed(seen.host, seen.device) and is_placed(seen.dst_host, seen.dst_device):
        ends = f"{seen.host} device {seen.device}", f"{seen.dst_host} device {seen.dst_device}"
        yield _Part("link", "between {} and {}".format(*sorted(ends)))
    elif seen.rank is not None and seen.dst_rank is not None:
        ranks = sorted((seen.rank, seen.dst_rank))
        yield _Part("link", "between ranks {} and {}".format(*ranks), job_id)


def _night_count(seen: list[_Sighting]) -> int:
    return len({each.digest for each in seen})


def _is_whole_host(seen: list[_Sighting]) -> bool:
    devices = {each.culprit.device for each in seen}
    return len(devices) > 1 or None in devices


def _offender(part: _Part, seen: list[_Sighting]) -> Offender:
    last = seen[-1].culprit
    subjects: dict[str, dict[str, Any]] = {
        "host": {"host": last.host},
        "device": {"host": last.host, "device": last.device},
        "rank": {"rank": last.rank},
        "link": {
            "src_rank": last.rank,
            "dst_rank": last.dst_rank,
            "src_host": last.host,
            "dst_host": last.dst_host,
        },
    }
    return Offender(
        part.kind,
        part.name,
        _night_count(seen),
        tuple(sorted({each.job_id: each.job for each in seen}.values())),
        tuple(sorted({each.run_id for each in seen})),
        seen[0].night_at,
        seen[-1].night_at,
        subjects[part.kind],
    )

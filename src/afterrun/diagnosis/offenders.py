"""Hosts, devices and links that were slow on several nights, in one job or in several."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from afterrun.core.findings import Finding, counted, some
from afterrun.diagnosis import codes
from afterrun.diagnosis.nights import job_of
from afterrun.diagnosis.summary import Culprit, rows_of
from afterrun.store import bulk
from afterrun.store.tables.diagnosis import culprit, night
from afterrun.store.tables.runs import job, run, run_result


class _Part(NamedTuple):
    """Where hosts are not known, a rank is the same part only within its job."""

    kind: Literal["host", "device", "rank", "link"]
    name: str
    job_id: int | None = None


class _Sighting(NamedTuple):
    run_id: int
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


def repeat_offenders(connection: Connection, *only: ColumnElement[bool]) -> list[Offender]:
    """Over the whole store, the most frequent first. `only` narrows the sightings."""
    columns = run.c.job_id, run.c.run_id, job.c.name, night.c.digest, night.c.night_at
    query = (
        select(*columns, *culprit.c[Culprit._fields])
        .join_from(culprit, night, night.c.result_id == culprit.c.result_id)
        .join(run_result, run_result.c.result_id == culprit.c.result_id)
        .join(run)
        .join(job)
        .where(night.c.setup.is_not(None), *only)
    )
    sightings = defaultdict(list)
    for job_id, run_id, name, digest, night_at, *row in bulk.tuples(connection, query):
        sighting = _Sighting(run_id, name, digest, night_at, Culprit(*row))
        for part in _parts(sighting.culprit, job_id):
            sightings[part].append(sighting)
    # A host answers for its devices, unless it is always the same one.
    offenders = [
        _offender(part, sorted(seen, key=lambda each: each.night_at))
        for part, seen in sightings.items()
        if _night_count(seen) > 1 and (part.kind != "host" or _is_whole_host(seen))
    ]
    return sorted(offenders, key=lambda each: (-each.night_count, each.name))


def offender_findings(connection: Connection, run_id: int) -> Iterator[Finding]:
    """For those that are slow in this run."""
    own = [Culprit._make(row) for row in rows_of(connection, culprit, run_id)]
    if not own:
        return
    hosts = {host for each in own for host in (each.host, each.dst_host)} - {None}
    is_near = culprit.c.host.in_(hosts) | (run.c.job_id == job_of(connection, run_id))
    involved = [each for each in repeat_offenders(connection, is_near) if run_id in each.run_ids]
    named_devices = Counter(each.subject["host"] for each in involved if each.kind == "device")
    for each in involved:
        # Say it once: by the device if one stands out, else by the host.
        if each.kind in ("host", "device"):
            is_one_device = named_devices[each.subject["host"]] == 1
            if is_one_device != (each.kind == "device"):
                continue
        first, last = each.first_at[:10], each.last_at[:10]
        when = f"on {first}" if first == last else f"from {first} to {last}"
        yield codes.REPEAT_OFFENDER(
            f"{each.kind.capitalize()} {each.name} was slow {each.night_count:,} times {when}, "
            f"in {counted(len(each.jobs), 'job')}: {some(each.jobs)}.",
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
        tuple(sorted({each.job for each in seen})),
        tuple(sorted({each.run_id for each in seen})),
        seen[0].night_at,
        seen[-1].night_at,
        subjects[part.kind],
    )

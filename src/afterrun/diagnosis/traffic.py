"""What the operators' packets show: retransmission, and traffic in small pieces."""

from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from afterrun.core.findings import Finding, counted, named
from afterrun.core.results import Check
from afterrun.diagnosis import codes
from afterrun.diagnosis.evidence import Evidence
from afterrun.diagnosis.operators import of_series
from afterrun.diagnosis.summary import number
from afterrun.store.tables.profiles import op, op_series, op_traffic, op_with_series

_RETRY_MS = 4000.0  # HCCL's default RDMA timeout is a little longer
_CRAWL_GB_S = 1.0  # above this, a transfer of seconds is merely large
_SMALL_MB = 0.5
_SMALL_GB_S = 2.0
_SMALL_SHARE = 0.1  # of a step


def retransmissions(connection: Connection, evidence: Evidence) -> Iterator[Finding]:
    traffic, result_id = op_traffic.c, evidence.timings.result_id
    crawl_ms = select(func.max(traffic.transit_ms)).where(
        *(traffic[key.name] == key for key in op.primary_key),
        traffic.transport == "RDMA",
        traffic.transit_ms >= _RETRY_MS,
        traffic.size_mb < _CRAWL_GB_S * traffic.transit_ms,
    )
    # The outer join makes SQLite look only into the few series that are long enough.
    query = (
        select(op_series.c.rank, op_series.c.step, op.c.op_name, crawl_ms.scalar_subquery())
        .outerjoin_from(op_series, op, op_with_series & (op.c.elapse_ms >= _RETRY_MS))
        .where(op_series.c.result_id == result_id, op_series.c.elapse_ms >= _RETRY_MS)
    )
    if rows := [row for row in connection.execute(query) if row[3]]:
        rank, step, name, transit_ms = max(rows, key=lambda row: row[3])
        ranks = sorted({row[0] for row in rows})
        yield codes.RDMA_RETRANSMISSION(
            f"{counted(len(rows), 'RDMA transfer')} of {named('rank', ranks)} took seconds "
            f"for little data. The longest, {number(transit_ms)} ms, is {name} on rank "
            f"{evidence.timings.all_places[rank]}{'' if step is None else f' in step {step}'}.",
            ranks=ranks,
        )


def small_packets(connection: Connection, evidence: Evidence) -> tuple[list[Finding], Check]:
    """A stage's ranks send the same packets in every step, so one rank and step of each tells."""
    series = max(evidence.series.values(), key=len, default=[])
    stage_of = evidence.roles.stage_of.tolist()
    witnesses = {stage_of[each.column]: each.column for each in reversed(series)}.values()
    columns, traffic = set(witnesses), op_traffic.c
    some = [each for each in series if each.column in columns]
    is_small = traffic.packet_mb < _SMALL_MB
    sums = (traffic.packet_ms, traffic.packet_count, traffic.packet_count * traffic.packet_mb)
    query = of_series(
        op_traffic,
        evidence.timings.result_id,
        some,
        traffic.rank,
        *(func.total(each).filter(is_small) for each in sums),
    )
    rows = connection.execute(
        query.group_by(traffic.rank).having(func.max(traffic.packet_count) > 0)
    ).all()
    note = "" if rows else "no packet sizes were recorded"
    check = Check("retransmission and packet sizes", bool(rows), note)
    rank, time_ms, count, size_mb = max(rows, key=lambda row: row[1], default=(0, 0, 0, 0))
    if not time_ms >= _SMALL_SHARE * evidence.step_ms or size_mb >= _SMALL_GB_S * time_ms:
        return [], check
    message = (
        f"Rank {rank} sends {count:,.0f} packets under {_SMALL_MB} MB in a step. They move "
        f"{number(size_mb / time_ms)} GB/s and take {number(time_ms)} ms, summed over its links, "
        f"in a {number(evidence.step_ms)} ms step."
    )
    return [codes.SMALL_PACKETS(message)], check

"""`analysis.db` and `communication_analyzer.db`. Operator rows never leave SQLite."""

from afterrun.profiles.ascend_names import NUMBERING, series_of
from afterrun.profiles.databases import columns_of
from afterrun.profiles.matrix import link_of, to_picks
from afterrun.profiles.model import Link, Op, OpTraffic
from afterrun.profiles.shard import RankWriter

_OP_FIELDS = {
    "series": "known.series",
    "op_index": "t.rowid",
    "op_name": "t.hccl_op_name",
    "sequence": "CASE WHEN instr(t.hccl_op_name, '__') THEN"
    " CAST(substr(t.hccl_op_name, instr(t.hccl_op_name, '__') + 6) AS INTEGER) END",
    "start_us": "t.start_timestamp",
    "elapse_ms": "t.elapse_time",
    "transit_ms": "t.transit_time",
    "wait_ms": "t.wait_time",
    "synchronization_ms": "t.synchronization_time",
    "idle_ms": "t.idle_time",
}
_TRAFFIC_FIELDS = {
    "series": "known.series",
    "op_index": "known.op_index",
    "transport": "b.transport_type",
    "packet_mb": "coalesce(b.package_size, 0)",
    "packet_count": "coalesce(b.count, 0)",
    "packet_ms": "coalesce(b.total_duration, 0)",
    "size_mb": "b.transit_size",
    "transit_ms": "b.transit_time",
    "large_packet_ratio": "b.large_packet_ratio",
}


def read_ops(writer: RankWriter, tables: set[str]) -> None:
    shard = writer.shard
    step, family = _optional(writer, "CommAnalyzerTime", "t", "step", "type")
    stem = f"rtrim(t.hccl_op_name, '{NUMBERING}')"
    group = "t.group_name"
    kinds = shard.execute(
        f"SELECT DISTINCT {stem}, {group}, {step}, {family} FROM source.CommAnalyzerTime AS t"
    ).fetchall()
    shard.execute("CREATE TEMP TABLE kind (stem, grp, step, family, series)")
    shard.executemany(
        "INSERT INTO kind VALUES (?, ?, ?, ?, ?)",
        [
            (*row, writer.series(series_of(row[2], row[1] and str(row[1]), str(row[0]), row[3])))
            for row in kinds
            if not str(row[0]).lower().startswith("total")
        ],
    )
    shard.execute("CREATE INDEX temp.by_kind ON kind (stem, grp, step, family, series)")
    writer.add_selected(
        Op,
        _OP_FIELDS,
        f"source.CommAnalyzerTime AS t CROSS JOIN kind AS known ON known.stem = {stem}"
        f" AND known.grp IS +{group} AND known.step IS +{step} AND known.family IS +{family}",
    )
    if "CommAnalyzerBandwidth" in tables:
        (step,) = _optional(writer, "CommAnalyzerBandwidth", "b", "step")
        shard.execute(
            "CREATE TEMP TABLE named (op_name, grp, step, series, op_index,"
            " PRIMARY KEY (op_name, series, op_index)) WITHOUT ROWID"
        )
        shard.execute(
            "INSERT INTO named SELECT op_name, grp, step, op.series, op_index"
            f" FROM kind CROSS JOIN op ON op.rank = {writer.rank} AND op.series = kind.series"
        )
        # As a rule SDMA adds nothing to the other transports, and half the rows can be left.
        (added_mb,) = shard.execute(
            "SELECT total(CASE transport_type WHEN 'SDMA' THEN transit_size WHEN 'RDMA' THEN 0"
            " ELSE -package_size * count END) FROM source.CommAnalyzerBandwidth"
        ).fetchone()
        writer.add_selected(
            OpTraffic,
            _TRAFFIC_FIELDS,
            "source.CommAnalyzerBandwidth AS b CROSS JOIN named AS known"
            " ON known.op_name = +b.hccl_op_name AND known.grp IS +b.group_name"
            f" AND known.step IS +{step} WHERE (b.transit_size <> 0 OR b.transit_time <> 0)"
            + (" AND b.transport_type <> 'SDMA'" if abs(added_mb) < 1e-6 else ""),
        )
        shard.execute("DROP TABLE named")
    shard.execute("DROP TABLE kind")


def read_links(writer: RankWriter) -> None:
    step, family, op_name = _optional(writer, "CommAnalyzerMatrix", "m", "step", "type", "op_name")
    rows = writer.shard.execute(
        f"SELECT {step}, CAST(group_name AS TEXT), CAST(hccl_op_name AS TEXT), {family}, {op_name},"
        " src_rank, dst_rank, transport_type, transit_size, transit_time"
        " FROM source.CommAnalyzerMatrix AS m WHERE hccl_op_name NOT LIKE 'total%'"
    )
    links = [link_of(series_of(*row[:4]), row[2], *row[4:]) for row in rows]
    if any(isinstance(value, str | bytes) for link in links for value in link[-2:]):
        raise ValueError("a time or a size in it is not a number")
    if step == "NULL":  # communication_analyzer.db, which has a row per operator
        links = to_picks(links, lambda link: link.entry.partition("__")[0])
    writer.add(Link, links)


def _optional(writer: RankWriter, table: str, alias: str, *names: str) -> list[str]:
    """Each column, or NULL where this kind of database lacks it."""
    present = columns_of(writer.shard, table)
    return [f"{alias}.{name}" if name in present else "NULL" for name in names]

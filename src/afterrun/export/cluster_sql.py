"""The large tables of `cluster_analysis.db`: a declaration, then the queries that fill it."""

from afterrun.profiles.ascend_records import TRANSPORTS

_NAMED = "step TEXT, rank_id INTEGER, hccl_op_name TEXT, group_name TEXT"
_STEP, _GROUP = "'step' || coalesce(s.step, '')", "coalesce(s.group_key, '')"
_SERIES = "op_series AS s ON s.result_id = :result_id"
_OP = "op AS o ON (o.result_id, o.rank, o.series) = (s.result_id, s.rank, s.series)"
_OPS = f"(SELECT 1) CROSS JOIN {_SERIES} CROSS JOIN {_OP}"
_TRAFFIC = (
    f"{_OPS} CROSS JOIN op_traffic AS t"
    " ON (t.result_id, t.rank, t.series, t.op_index) = (o.result_id, o.rank, o.series, o.op_index)"
)


def _real(names: str) -> str:
    return ", ".join(f"{name} REAL" for name in names.split())


def _ratio(part: str, whole: str) -> str:
    """As `ascend_records.ratio`; SQLite's `round` goes through text, and is slow."""
    return f"CAST(coalesce({part} / nullif({whole}, 0), 0) * 1e4 + 0.5 AS INTEGER) / 1e4"


def _times(elapse: str, transit: str, wait: str, sync: str, idle: str) -> str:
    ratios = ", ".join(_ratio(part, f"{part} + {transit}") for part in (sync, wait))
    return f"{elapse}, {transit}, {wait}, {sync}, {idle}, {ratios}"


def _on_host(name: str) -> str:
    """One operator's sum over the transports inside a host, each counted once."""
    each = (it for it in TRANSPORTS if it != "RDMA")
    return " + ".join(
        f"coalesce(max(CASE transport WHEN '{it}' THEN t.{name} END), 0)" for it in each
    )


_TIME_NAMES = ("elapse_ms", "transit_ms", "wait_ms", "synchronization_ms", "idle_ms")
TIME = (
    f"ClusterCommunicationTime ({_NAMED}, {_real('start_timestamp elapsed_time transit_time')},"
    f" {_real('wait_time synchronization_time idle_time')},"
    f" {_real('synchronization_time_ratio wait_time_ratio')})",
    f"""SELECT {_STEP}, s.rank, op_name, {_GROUP}, start_us,
        {_times(*(f"o.{name}" for name in _TIME_NAMES))} FROM {_OPS}""",
)
TIME_TOTALS = f"""SELECT step, rank, 'Total Op Info', grp, 0,
        {_times(*(f"sum({name})" for name in _TIME_NAMES))}
    FROM (SELECT {_STEP} AS step, s.rank, {_GROUP} AS grp,
            {", ".join(f"sum(o.{name}) AS {name}" for name in _TIME_NAMES)}
        FROM {_OPS} GROUP BY s.rank, s.series)
    GROUP BY step, rank, grp"""

# Each operator's transports once, without their packets.
_MOVED = """(SELECT rank, series, op_index, transport, size_mb, transit_ms FROM op_traffic
    WHERE result_id = :result_id GROUP BY rank, series, op_index, transport)"""
BANDWIDTH = (
    f"ClusterCommunicationBandwidth ({_NAMED}, band_type TEXT,"
    f" {_real('transit_size transit_time bandwidth large_packet_ratio package_size')},"
    " count INTEGER, total_duration REAL)",
    f"""SELECT {_STEP}, s.rank, op_name, {_GROUP}, transport, size_mb, t.transit_ms,
        {_ratio("size_mb", "t.transit_ms")}, large_packet_ratio, packet_mb, packet_count, packet_ms
    FROM {_TRAFFIC} WHERE transport <> 'SDMA'""",
    # SDMA stands again for all the transports inside a host.
    f"""SELECT {_STEP}, s.rank, op_name, {_GROUP}, 'SDMA', size, time, {_ratio("size", "time")},
        0, 0, 0, 0
    FROM (SELECT s.step, s.rank, s.group_key, op_name,
            {_on_host("size_mb")} AS size, {_on_host("transit_ms")} AS time
        FROM {_TRAFFIC} WHERE transport <> 'RDMA' GROUP BY s.rank, s.series, o.op_index) AS s""",
)
BANDWIDTH_TOTALS = f"""WITH moved AS (
        SELECT s.step, rank, s.group_key, transport, size, time FROM (
            SELECT rank, series, transport, total(size_mb) AS size, total(transit_ms) AS time
            FROM {_MOVED} GROUP BY rank, series, transport)
        JOIN op_series AS s USING (rank, series) WHERE s.result_id = :result_id
    ), packets AS (
        SELECT s.step, rank, s.group_key, transport, packet_mb, sum(packet_count) AS n,
            total(packet_ms) AS ms
        FROM op_series AS s JOIN op_traffic USING (result_id, rank, series)
        WHERE result_id = :result_id GROUP BY 1, 2, 3, 4, 5
    ), totals AS (
        SELECT step, rank, group_key, transport, total(size) AS size, total(time) AS time
        FROM moved WHERE transport <> 'SDMA' GROUP BY 1, 2, 3, 4
        UNION ALL SELECT step, rank, group_key, 'SDMA', total(size), total(time)
        FROM moved WHERE transport <> 'RDMA' GROUP BY 1, 2, 3
    )
    SELECT {_STEP}, s.rank, 'Total Op Info', {_GROUP}, s.transport, size, time,
        {_ratio("size", "time")}, 0, coalesce(packet_mb, 0), coalesce(n, 0), coalesce(ms, 0)
    FROM totals AS s LEFT JOIN packets AS p ON p.rank = s.rank AND p.step IS s.step
        AND p.group_key IS s.group_key AND p.transport = s.transport AND p.transport <> 'SDMA'"""

_MATRIX_ROWS = f"""SELECT {_STEP}, {{entry}}, {_GROUP}, src_rank, dst_rank, transport, {{op_name}},
    total(size_mb), total(transit_ms), coalesce(total(size_mb) / nullif(total(transit_ms), 0), 0)
    FROM link AS s WHERE result_id = :result_id AND src_rank >= 0 AND dst_rank >= 0 {{only}}
    GROUP BY 1, 2, 3, 4, 5"""
# A total names no operator: by an empty name for PyTorch captures, and else by NULL.
_NO_OPERATOR = "SELECT '' FROM profiling WHERE result_id = :result_id AND format = 'pytorch'"
MATRIX = (
    "ClusterCommunicationMatrix (step TEXT, hccl_op_name TEXT, group_name TEXT, src_rank REAL,"
    " dst_rank REAL, transport_type TEXT, op_name TEXT,"
    f" {_real('transit_size transit_time bandwidth')})",
    _MATRIX_ROWS.format(entry="entry", op_name=f"coalesce(op_name, ({_NO_OPERATOR}))", only=""),
    _MATRIX_ROWS.format(
        entry="'Total Op Info'", op_name=f"({_NO_OPERATOR})", only="AND NOT is_pick"
    ),
)

HOSTS = (
    "HostInfo (hostUid TEXT, hostName TEXT)",
    """SELECT host_uid, min(host) FROM rank WHERE result_id = :result_id AND host_uid IS NOT NULL
    GROUP BY host_uid""",
)
DEVICES = (
    "RankDeviceMap (rankId INTEGER, deviceId INTEGER, hostUid TEXT, profilePath TEXT)",
    """SELECT rank, device, host_uid, path FROM capture JOIN rank USING (result_id, rank)
    WHERE result_id = :result_id AND is_chosen AND is_read AND host_uid IS NOT NULL""",
)
BASE_INFO = (
    "ClusterBaseInfo (key TEXT, value TEXT)",
    """SELECT 'distributed_args', layout FROM profiling
    WHERE result_id = :result_id AND layout IS NOT NULL""",
)

"""The large tables of `cluster_analysis.db`: a declaration, then the queries that fill it.

The text form takes its totals from here too.
"""

_NAMED = "step TEXT, rank_id INTEGER, hccl_op_name TEXT, group_name TEXT"
_STEP, _GROUP = "'step' || coalesce(step, '')", "coalesce(group_key, '')"
# The limit keeps SQLite from folding this into the outer query, and so redoing it for each row.
_SERIES = f"""(SELECT result_id, rank, series, {_STEP} AS step_key, {_GROUP} AS group_name
    FROM op_series WHERE result_id = :result_id LIMIT -1)"""
_OPS = f"{_SERIES} CROSS JOIN op USING (result_id, rank, series)"
_TIME_NAMES = ("elapse_ms", "transit_ms", "wait_ms", "synchronization_ms", "idle_ms")


def _real(names: str) -> str:
    return ", ".join(f"{name} REAL" for name in names.split())


def _ratio(part: str, whole: str) -> str:
    """As `ascend_records.ratio`; SQLite's `round` goes through text, and is slow."""
    return f"CAST(coalesce({part} / nullif({whole}, 0), 0) * 1e4 + 0.5 AS INTEGER) / 1e4"


def _times(elapse: str, transit: str, wait: str, sync: str, idle: str) -> str:
    ratios = ", ".join(_ratio(part, f"{part} + coalesce({transit}, 0)") for part in (sync, wait))
    return f"{elapse}, {transit}, {wait}, {sync}, {idle}, {ratios}"


def time_totals(series: str) -> str:
    """For each step, rank and group of `series`, which are rows of `op_series`."""
    return f"""SELECT {_STEP}, rank, 'Total Op Info', {_GROUP}, 0,
        {_times(*(f"sum({name})" for name in _TIME_NAMES))}
    FROM {series} GROUP BY step, rank, group_key"""


def bandwidth_totals(series: str) -> str:
    """The same for each transport and packet size. SDMA stands again for all inside a host."""
    return f"""WITH packets AS (
        SELECT step, rank, group_key, transport, packet_mb,
            sum(packet_count) AS n, total(packet_ms) AS ms,
            total(size_mb) FILTER (WHERE NOT is_repeat) AS size,
            total(t.transit_ms) FILTER (WHERE NOT is_repeat) AS time
        FROM {series} CROSS JOIN op_traffic AS t USING (result_id, rank, series)
        GROUP BY rank, series, transport, packet_mb
    ), totals AS (
        SELECT step, rank, group_key, transport, total(total(size)) OVER same AS size,
            total(total(time)) OVER same AS time, packet_mb, sum(n) AS n, total(ms) AS ms
        FROM packets WHERE transport <> 'SDMA' GROUP BY step, rank, group_key, transport, packet_mb
        WINDOW same AS (PARTITION BY step, rank, group_key, transport)
        UNION ALL SELECT step, rank, group_key, 'SDMA', total(size), total(time), 0, 0, 0
        FROM packets WHERE transport <> 'RDMA' GROUP BY step, rank, group_key
    )
    SELECT {_STEP}, rank, 'Total Op Info', {_GROUP}, transport, size, time,
        {_ratio("size", "time")}, 0, packet_mb, n, ms FROM totals"""


_ALL_SERIES = "(SELECT * FROM op_series WHERE result_id = :result_id)"
TIME = (
    f"ClusterCommunicationTime ({_NAMED}, {_real('start_timestamp elapsed_time transit_time')},"
    f" {_real('wait_time synchronization_time idle_time')},"
    f" {_real('synchronization_time_ratio wait_time_ratio')})",
    f"SELECT step_key, rank, op_name, group_name, start_us, {_times(*_TIME_NAMES)} FROM {_OPS}",
    time_totals(_ALL_SERIES),
)
BANDWIDTH = (
    f"ClusterCommunicationBandwidth ({_NAMED}, band_type TEXT,"
    f" {_real('transit_size transit_time bandwidth large_packet_ratio package_size')},"
    " count INTEGER, total_duration REAL)",
    f"""SELECT step_key, rank, op_name, group_name, transport, size_mb, t.transit_ms,
        {_ratio("size_mb", "t.transit_ms")}, large_packet_ratio, packet_mb, packet_count, packet_ms
    FROM {_OPS} CROSS JOIN op_traffic AS t USING (result_id, rank, series, op_index)
    WHERE transport <> 'SDMA'""",
    f"""SELECT {_STEP}, rank, op_name, {_GROUP}, 'SDMA', size, time, {_ratio("size", "time")},
        0, 0, 0, 0
    FROM (SELECT result_id, rank, series, op_index, total(size_mb) AS size,
            total(transit_ms) AS time
        FROM op_traffic WHERE result_id = :result_id AND transport <> 'RDMA' AND NOT is_repeat
        GROUP BY rank, series, op_index)
    CROSS JOIN op_series USING (result_id, rank, series)
    CROSS JOIN op USING (result_id, rank, series, op_index)""",
    bandwidth_totals(_ALL_SERIES),
)

_MATRIX_ROWS = f"""SELECT {_STEP}, {{entry}}, {_GROUP}, src_rank, dst_rank, transport, {{op_name}},
    total(size_mb), total(transit_ms), coalesce(total(size_mb) / nullif(total(transit_ms), 0), 0)
    FROM link WHERE result_id = :result_id AND src_rank >= 0 AND dst_rank >= 0 {{only}}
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

"""What the profilers recorded, free of any format. NULL means not recorded."""

from typing import Any

from sqlalchemy import Boolean, Column, Float, Integer, Select, Text, and_, func

from afterrun.store.tables.base import View, column, derived, measured, result_table
from afterrun.store.tables.runs import by_run


def _rank() -> Column[Any]:
    return column("rank", Integer, "Global rank")


def _step() -> Column[Any]:
    return column("step", Integer, "Profiler step; NULL if steps were not marked", optional=True)


def _group() -> Column[Any]:
    return column("group_key", Text, "The communication group, as in `comm_groups`", optional=True)


profiling = result_table(
    "profiling",
    column("format", Text, "The profiler that wrote the captures"),
    column("form", Text, "`db` if any capture was read from databases, else `text`"),
    column("mode", Text, "`all`, `communication_time` or `communication_matrix`"),
    column("is_filtered", Boolean, "Whether only some ranks or steps were asked for"),
    column("world_size", Integer, "Ranks in the job, where the files say", optional=True),
    column("least_world_size", Integer, "Ranks that the job has at least"),
    column("layout", Text, "The job's parallel sizes, as a JSON object", optional=True),
    column("captured_at", Text, "When the last capture was made, ISO 8601", optional=True),
    column("transports", Text, "Those that the profiler lists, with commas", optional=True),
    column("digest", Text, "Equal for two analyses of the same captures, copied or not"),
)

capture_mark = result_table(
    "capture_mark",
    _rank(),
    column("trait", Text, "A date of the capture, or a time of its first step"),
    column("value_us", Float, "Equal in any analysis of the capture, copied or mended"),
    key=("rank", "trait"),
)

capture = result_table(
    "capture",
    column("rank", Integer, "Global rank, if the capture names one", optional=True),
    column("path", Text, "The capture's folder or file"),
    column("format", Text, "The profiler that wrote it"),
    column("form", Text, "`text`, `db` or `unparsed`"),
    column("captured_at", Text, "When it was made, ISO 8601", optional=True),
    column("is_chosen", Boolean, "Whether it stands for its rank"),
    column("reason", Text, "Why it was chosen or passed over"),
)

rank = result_table(
    "rank",
    _rank(),
    column("is_read", Boolean, "Whether the store holds data of this rank"),
    column("host", Text, "Host name or address", optional=True),
    column("host_uid", Text, "The profiler's own id of the host", optional=True),
    column("device", Integer, "Device id on the host", optional=True),
    column("stage", Integer, "Pipeline stage, from 0", optional=True),
    column("dp_index", Integer, "Data-parallel index", optional=True),
    column("pp_index", Integer, "Pipeline-parallel index", optional=True),
    column("tp_index", Integer, "Tensor-parallel index", optional=True),
    column("profiler_version", Text, "Version of CANN or NCCL", optional=True),
    column("framework_version", Text, "Version of the framework", optional=True),
    key=("rank",),
)

comm_group = result_table(
    "comm_group",
    column("group_key", Text, "The group's hash (Ascend), or its name and first rank (PyTorch)"),
    column("group_id", Text, "The framework's own name for it", optional=True),
    column("parallel_name", Text, "Its role, such as `tp`, `dp` or `pp`", optional=True),
    column("size", Integer, "Number of members, where the files say", optional=True),
    key=("group_key",),
)

group_member = result_table(
    "group_member",
    column("group_key", Text, "The communication group"),
    _rank(),
    column("group_position", Integer, "The rank's number within the group", optional=True),
    column("has_collectives", Boolean, "Whether it recorded a collective in the group"),
    column("has_p2p", Boolean, "Whether it recorded a send or a receive in the group"),
    key=("group_key", "rank"),
)

step_time = result_table(
    "step_time",
    _rank(),
    _step(),
    column("device", Integer, "Device id; one process can drive several", optional=True),
    measured("duration_us", "The whole step"),
    measured("computing_us", "Kernels running"),
    measured("exposed_communication_us", "Communication with no kernel running"),
    measured("overlapped_us", "Communication while a kernel runs"),
    measured("communication_us", "All communication, waiting included"),
    measured("free_us", "Neither computing nor communicating"),
    measured("stage_us", "The step less its bubble"),
    measured("bubble_us", "Time in receive operators"),
    measured("exposed_without_receive_us", "Exposed communication less the bubble"),
    measured("preparing_us", "From the step's start to its first device task"),
    measured("interval_us", "Flat MindSpore profiles: the gap before the forward pass"),
    measured("forward_backward_us", "Flat MindSpore profiles: forward and backward pass"),
    measured("tail_us", "Flat MindSpore profiles: the rest of the step"),
    measured("transit_us", "Flat MindSpore profiles: transfer, summed over operators"),
    measured("wait_us", "Flat MindSpore profiles: waiting, summed over operators"),
    column("is_warm_up", Boolean, "Whether this is the job's very first step", optional=True),
)

op_series = result_table(
    "op_series",
    _rank(),
    column("series", Integer, "Numbers a rank's combinations of step, group and kind"),
    _step(),
    _group(),
    column("op_kind", Text, "In lower case: `allreduce`, `send` and so on"),
    column("is_p2p", Boolean, "Whether it is a send or a receive, not a collective"),
    column("op_count", Integer, "Number of operators"),
    measured("elapse_ms", "Sum of their durations"),
    measured("transit_ms", "Sum of their transfer times"),
    measured("wait_ms", "Sum of their waits"),
    measured("synchronization_ms", "Sum of their waits before the first transfer"),
    measured("idle_ms", "Sum of their idle times"),
    key=("rank", "series"),
)

op = result_table(
    "op",
    _rank(),
    column("series", Integer, "As in op_series"),
    column("op_index", Integer, "Order in the capture's file"),
    column("op_name", Text, "The operator, as the profiler names it"),
    column("sequence", Integer, "The group's own counter of operators", optional=True),
    measured("start_us", "Start on the rank's own clock; hosts are not aligned"),
    measured("elapse_ms", "The whole operator, waiting included"),
    measured("transit_ms", "Moving data, on the main stream"),
    measured("wait_ms", "Blocked on a peer. Profilers often book this as idle time"),
    measured("synchronization_ms", "The part of the wait before the first transfer"),
    measured("idle_ms", "Neither transit nor wait"),
    measured("payload_mb", "Size of the message, where the framework recorded it"),
    column("stream", Integer, "The stream or thread that ran it", optional=True),
    column("peer_rank", Integer, "The other end of a send or a receive", optional=True),
    key=("rank", "series", "op_index"),
)

# A row per packet size. The columns from `size_mb` on belong to the transport, and repeat in each.
op_traffic = result_table(
    "op_traffic",
    _rank(),
    column("series", Integer, "As in op_series"),
    column("op_index", Integer, "As in op"),
    column(
        "transport",
        Text,
        "`RDMA` between hosts; inside one, `HCCS`, `PCIE`, `SIO`, or `SDMA` for unknown links",
    ),
    column("packet_mb", Float, "Size of one packet"),
    column("packet_count", Integer, "Packets of that size"),
    column("packet_ms", Float, "Time of those packets together"),
    measured("size_mb", "Data moved"),
    measured("transit_ms", "Time moving it, summed over parallel links"),
    measured("large_packet_ratio", "Share of packets above 0.5 MB (RDMA) or 32 MB (others)"),
    column("is_repeat", Boolean, "Whether an earlier row has the same operator and transport"),
    key=("rank", "series", "op_index", "transport", "packet_mb"),
)

link = result_table(
    "link",
    column("rank", Integer, "The rank that reported the link"),
    _step(),
    _group(),
    column("is_p2p", Boolean, "Whether it carried sends and receives, not collectives"),
    column("op_kind", Text, "In lower case. Ascend files reduce-scatter under `reduce`"),
    column("entry", Text, "The matrix entry: a pick such as `allreduce-top1`, or an operator"),
    column("is_pick", Boolean, "Whether the row samples traffic that another row totals"),
    column("op_name", Text, "The picked operator", optional=True),
    column("src_position", Integer, "The sender's number within the group"),
    column("dst_position", Integer, "The receiver's number within the group"),
    column("transport", Text, "`RDMA`, `HCCS`, `PCIE`, `SIO`, `SDMA`, or `LOCAL` on one device"),
    measured("size_mb", "Data moved; MB is 10^6 bytes"),
    measured("transit_ms", "Time moving it"),
    column("src_rank", Integer, "The sender; NULL if the files do not tell", optional=True),
    column("dst_rank", Integer, "The receiver; NULL if the files do not tell", optional=True),
)

op_with_series = and_(*(op.c[key] == op_series.c[key] for key in ("result_id", "rank", "series")))
traffic_of_op = and_(*(op_traffic.c[key.name] == key for key in op.primary_key))


def _bandwidth(size_mb: Any, transit_ms: Any) -> Any:
    return derived(size_mb / func.nullif(transit_ms, 0), "bandwidth_gb_s", "Size over time")


def _step_times() -> Select[Any]:
    columns = [
        derived(c / 1000.0, c.name[:-2] + "ms", c.comment) if c.name.endswith("_us") else c
        for c in step_time.columns
        if not c.primary_key
    ]
    return by_run(step_time, *columns)


def _per_op(*columns: Any) -> Select[Any]:
    where = op_series.c["rank", "step", "group_key", "op_kind"]
    return by_run(op_series, *where, op.c.op_name, *columns).join(op, op_with_series)


def _comm_bandwidth() -> Select[Any]:
    size, time = op_traffic.c.size_mb, op_traffic.c.transit_ms
    figures = (size, time, _bandwidth(size, time), op_traffic.c.large_packet_ratio)
    rows = _per_op(op_traffic.c.transport, *figures).join(op_traffic, traffic_of_op)
    return rows.where(~op_traffic.c.is_repeat)


def _comm_packets() -> Select[Any]:
    packets = _per_op(*op_traffic.c["transport", "packet_mb", "packet_count", "packet_ms"])
    return packets.join(op_traffic, traffic_of_op).where(op_traffic.c.packet_count > 0)


def _links() -> Select[Any]:
    ends = link.c["src_rank", "dst_rank", "src_position", "dst_position", "transport"]
    keys = by_run(link, *link.c["step", "group_key", "op_kind"], *ends)
    size, time = func.sum(link.c.size_mb), func.sum(link.c.transit_ms)
    return (
        keys.add_columns(
            derived(size, "size_mb", link.c.size_mb.comment),
            derived(time, "transit_ms", link.c.transit_ms.comment),
            _bandwidth(size, time),
        )
        .where(~link.c.is_pick)
        .group_by(*keys.selected_columns)
    )


def views() -> list[View]:
    figures = [c for c in op.columns if not c.primary_key and c.name != "op_name"]
    summary = [c for c in op_series.columns if c.name not in ("result_id", "series")]
    return [
        View("profilings", "run with profiles", by_run(profiling)),
        View("captures", "capture, chosen or passed over", by_run(capture)),
        View("ranks", "rank whose number is known, read or not", by_run(rank)),
        View("comm_groups", "communication group", by_run(comm_group)),
        View("group_members", "known member of a group", by_run(group_member)),
        View("step_times", "rank and step", _step_times()),
        View("comm_ops", "rank and operator, no totals", _per_op(*figures)),
        View("comm_summary", "rank, step, group and operator kind", by_run(op_series, *summary)),
        View("comm_bandwidth", "rank, operator and transport; safe to sum", _comm_bandwidth()),
        View("comm_packets", "rank, operator, transport and packet size", _comm_packets()),
        View("links", "step, group, operator kind and link; safe to sum", _links()),
    ]

"""Initial schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "job",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("job_id"),
        sa.UniqueConstraint("identity"),
    )
    op.create_table(
        "result",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("is_reusable", sa.Boolean(), nullable=False),
        sa.Column("is_pruned", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("result_id"),
        sa.UniqueConstraint("fingerprint"),
    )
    op.create_table(
        "capture",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=True),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("form", sa.Text(), nullable=False),
        sa.Column("captured_at", sa.Text(), nullable=True),
        sa.Column("is_chosen", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "capture_mark",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("capture_mark", schema=None) as batch_op:
        batch_op.create_index("capture_mark_by_mark", ["mark"], unique=False)

    op.create_table(
        "comm_group",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("group_key", sa.Text(), nullable=False),
        sa.Column("group_id", sa.Text(), nullable=True),
        sa.Column("parallel_name", sa.Text(), nullable=True),
        sa.Column("size", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "group_key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "culprit",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=True),
        sa.Column("host", sa.Text(), nullable=True),
        sa.Column("device", sa.Integer(), nullable=True),
        sa.Column("is_link", sa.Boolean(), nullable=False),
        sa.Column("dst_rank", sa.Integer(), nullable=True),
        sa.Column("dst_host", sa.Text(), nullable=True),
        sa.Column("dst_device", sa.Integer(), nullable=True),
        sa.Column("cost_ms", sa.Float(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "finding",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("advice", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("cost_low_ms", sa.Float(), nullable=True),
        sa.Column("cost_high_ms", sa.Float(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "group_member",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("group_key", sa.Text(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("group_position", sa.Integer(), nullable=True),
        sa.Column("has_collectives", sa.Boolean(), nullable=False),
        sa.Column("has_p2p", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "group_key", "rank"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "launch_variable",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=True),
        sa.Column("default_value", sa.Text(), nullable=True),
        sa.Column("is_default", sa.Boolean(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "link",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=True),
        sa.Column("group_key", sa.Text(), nullable=True),
        sa.Column("is_p2p", sa.Boolean(), nullable=False),
        sa.Column("op_kind", sa.Text(), nullable=False),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.Column("is_pick", sa.Boolean(), nullable=False),
        sa.Column("op_name", sa.Text(), nullable=True),
        sa.Column("src_position", sa.Integer(), nullable=False),
        sa.Column("dst_position", sa.Integer(), nullable=False),
        sa.Column("transport", sa.Text(), nullable=False),
        sa.Column("size_mb", sa.Float(), nullable=True),
        sa.Column("transit_ms", sa.Float(), nullable=True),
        sa.Column("src_rank", sa.Integer(), nullable=True),
        sa.Column("dst_rank", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "link_summary",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("src_rank", sa.Integer(), nullable=True),
        sa.Column("dst_rank", sa.Integer(), nullable=True),
        sa.Column("transport", sa.Text(), nullable=False),
        sa.Column("size_mb", sa.Float(), nullable=False),
        sa.Column("transit_ms", sa.Float(), nullable=False),
        sa.Column("bandwidth_gb_s", sa.Float(), nullable=False),
        sa.Column("comparable_gb_s", sa.Float(), nullable=True),
        sa.Column("is_slow", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "night",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("night_at", sa.Text(), nullable=False),
        sa.Column("setup", sa.Text(), nullable=True),
        sa.Column("rank_count", sa.Integer(), nullable=False),
        sa.Column("step_count", sa.Integer(), nullable=False),
        sa.Column("step_ms", sa.Float(), nullable=True),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("min_regression_percent", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "night_figure",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("figure", sa.Text(), nullable=False),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("value", sa.Float(), nullable=False),
        sa.Column("error", sa.Float(), nullable=False),
        sa.Column("size_mb", sa.Float(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "op",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("series", sa.Integer(), nullable=False),
        sa.Column("op_index", sa.Integer(), nullable=False),
        sa.Column("op_name", sa.Text(), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=True),
        sa.Column("start_us", sa.Float(), nullable=True),
        sa.Column("elapse_ms", sa.Float(), nullable=True),
        sa.Column("transit_ms", sa.Float(), nullable=True),
        sa.Column("wait_ms", sa.Float(), nullable=True),
        sa.Column("synchronization_ms", sa.Float(), nullable=True),
        sa.Column("idle_ms", sa.Float(), nullable=True),
        sa.Column("payload_mb", sa.Float(), nullable=True),
        sa.Column("stream", sa.Integer(), nullable=True),
        sa.Column("peer_rank", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "rank", "series", "op_index"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "op_kind_summary",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("op_kind", sa.Text(), nullable=False),
        sa.Column("parallel_name", sa.Text(), nullable=True),
        sa.Column("op_count", sa.Float(), nullable=False),
        sa.Column("elapse_ms", sa.Float(), nullable=False),
        sa.Column("waiting_ms", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "op_series",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("series", sa.Integer(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=True),
        sa.Column("group_key", sa.Text(), nullable=True),
        sa.Column("op_kind", sa.Text(), nullable=False),
        sa.Column("is_p2p", sa.Boolean(), nullable=False),
        sa.Column("op_count", sa.Integer(), nullable=False),
        sa.Column("elapse_ms", sa.Float(), nullable=True),
        sa.Column("transit_ms", sa.Float(), nullable=True),
        sa.Column("wait_ms", sa.Float(), nullable=True),
        sa.Column("synchronization_ms", sa.Float(), nullable=True),
        sa.Column("idle_ms", sa.Float(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "rank", "series"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "op_traffic",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("series", sa.Integer(), nullable=False),
        sa.Column("op_index", sa.Integer(), nullable=False),
        sa.Column("transport", sa.Text(), nullable=False),
        sa.Column("packet_mb", sa.Float(), nullable=False),
        sa.Column("packet_count", sa.Integer(), nullable=False),
        sa.Column("packet_ms", sa.Float(), nullable=False),
        sa.Column("size_mb", sa.Float(), nullable=True),
        sa.Column("transit_ms", sa.Float(), nullable=True),
        sa.Column("large_packet_ratio", sa.Float(), nullable=True),
        sa.Column("is_repeat", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint(
            "result_id", "rank", "series", "op_index", "transport", "packet_mb"
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "partition",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("partition", sa.Integer(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("owned_nodes", sa.Integer(), nullable=False),
        sa.Column("halo_nodes", sa.Integer(), nullable=True),
        sa.Column("owned_edges", sa.Integer(), nullable=False),
        sa.Column("halo_edges", sa.Integer(), nullable=True),
        sa.Column("cut_edges", sa.Integer(), nullable=True),
        sa.Column("feature_bytes", sa.Integer(), nullable=True),
        sa.Column("training_nodes", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "partition"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "partition_check",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("partition", sa.Integer(), nullable=False),
        sa.Column("invariant", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "partition", "invariant"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "profiling",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("form", sa.Text(), nullable=False),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("is_filtered", sa.Boolean(), nullable=False),
        sa.Column("world_size", sa.Integer(), nullable=True),
        sa.Column("least_world_size", sa.Integer(), nullable=False),
        sa.Column("layout", sa.Text(), nullable=True),
        sa.Column("captured_at", sa.Text(), nullable=True),
        sa.Column("transports", sa.Text(), nullable=True),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rank",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("is_read", sa.Boolean(), nullable=False),
        sa.Column("host", sa.Text(), nullable=True),
        sa.Column("host_uid", sa.Text(), nullable=True),
        sa.Column("device", sa.Integer(), nullable=True),
        sa.Column("stage", sa.Integer(), nullable=True),
        sa.Column("dp_index", sa.Integer(), nullable=True),
        sa.Column("pp_index", sa.Integer(), nullable=True),
        sa.Column("tp_index", sa.Integer(), nullable=True),
        sa.Column("profiler_version", sa.Text(), nullable=True),
        sa.Column("framework_version", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "rank"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rank_placement",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("host", sa.Text(), nullable=True),
        sa.Column("device", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "rank"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rank_summary",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("stage", sa.Integer(), nullable=False),
        sa.Column("step_ms", sa.Float(), nullable=True),
        sa.Column("computing_ms", sa.Float(), nullable=True),
        sa.Column("communication_ms", sa.Float(), nullable=True),
        sa.Column("transfer_ms", sa.Float(), nullable=True),
        sa.Column("waiting_ms", sa.Float(), nullable=True),
        sa.Column("free_ms", sa.Float(), nullable=True),
        sa.Column("excess_ms", sa.Float(), nullable=True),
        sa.Column("lateness_ms", sa.Float(), nullable=True),
        sa.Column("is_slow", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "rank"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "run",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("analysed_at", sa.Text(), nullable=False),
        sa.Column("afterrun_version", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["job.job_id"],
        ),
        sa.PrimaryKeyConstraint("run_id"),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("run", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_run_job_id"), ["job_id"], unique=False)

    op.create_table(
        "stage_check",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("is_made", sa.Boolean(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "step_time",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=True),
        sa.Column("device", sa.Integer(), nullable=True),
        sa.Column("duration_us", sa.Float(), nullable=True),
        sa.Column("computing_us", sa.Float(), nullable=True),
        sa.Column("exposed_communication_us", sa.Float(), nullable=True),
        sa.Column("overlapped_us", sa.Float(), nullable=True),
        sa.Column("communication_us", sa.Float(), nullable=True),
        sa.Column("free_us", sa.Float(), nullable=True),
        sa.Column("stage_us", sa.Float(), nullable=True),
        sa.Column("bubble_us", sa.Float(), nullable=True),
        sa.Column("exposed_without_receive_us", sa.Float(), nullable=True),
        sa.Column("preparing_us", sa.Float(), nullable=True),
        sa.Column("interval_us", sa.Float(), nullable=True),
        sa.Column("forward_backward_us", sa.Float(), nullable=True),
        sa.Column("tail_us", sa.Float(), nullable=True),
        sa.Column("transit_us", sa.Float(), nullable=True),
        sa.Column("wait_us", sa.Float(), nullable=True),
        sa.Column("is_warm_up", sa.Boolean(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.PrimaryKeyConstraint("result_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "run_result",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["result.result_id"],
        ),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["run.run_id"],
        ),
        sa.PrimaryKeyConstraint("run_id", "result_id"),
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("run_result", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_run_result_result_id"), ["result_id"], unique=False)

"""What diagnosis works out from a run, for reports and for later nights.

These tables are small and outlive pruning. Times are those of one step.
"""

from typing import Any

from sqlalchemy import Boolean, Float, Integer, Select, Text, func

from afterrun.store.tables.base import View, column, derived, measured, result_table
from afterrun.store.tables.runs import by_run, run_result

rank_summary = result_table(
    "rank_summary",
    column("rank", Integer, "Global rank"),
    column("stage", Integer, "Pipeline stage, from 0; inferred where the files do not name it"),
    measured("step_ms", "The whole step"),
    measured("computing_ms", "Kernels running"),
    measured("communication_ms", "Communication with no kernel running: transfer plus waiting"),
    measured("transfer_ms", "The part of it that the last rank to arrive spends too"),
    measured("waiting_ms", "The part of it spent waiting for other ranks"),
    measured("free_ms", "Neither computing nor communicating"),
    measured("excess_ms", "Time outside communication, less that of its stage's median rank"),
    measured("lateness_ms", "How long its groups wait for it, whether it is the cause or not"),
    column("is_slow", Boolean, "Whether a `slow-rank` finding names it"),
    key=("rank",),
)

link_summary = result_table(
    "link_summary",
    column("src_rank", Integer, "The sender; NULL if the files do not tell", optional=True),
    column("dst_rank", Integer, "The receiver; NULL if the files do not tell", optional=True),
    column("transport", Text, "`RDMA`, `HCCS`, `PCIE`, `SIO` or `SDMA`"),
    column("size_mb", Float, "Data moved in a step"),
    column("transit_ms", Float, "Time moving it"),
    column("bandwidth_gb_s", Float, "Size over time"),
    measured("comparable_gb_s", "What comparable links reach with the same traffic"),
    column("is_slow", Boolean, "Whether a `slow-link` finding names it"),
)

op_kind_summary = result_table(
    "op_kind_summary",
    column("op_kind", Text, "In lower case: `allreduce`, `send` and so on"),
    column("parallel_name", Text, "The role of its groups, such as `tp`", optional=True),
    column("op_count", Float, "Operators of a mean rank in a step"),
    column("elapse_ms", Float, "Their time, overlapped or not"),
    column("waiting_ms", Float, "The part of it spent waiting for other ranks"),
)

night = result_table(
    "night",
    column("digest", Text, "Equal for analyses of the same profiling"),
    column("night_at", Text, "When the captures were made, or else first analysed; ISO 8601"),
    column("setup", Text, "Equal for nights that can be compared; NULL if filtered", optional=True),
    column("rank_count", Integer, "Ranks that were read"),
    column("step_count", Integer, "Steps that were compared"),
    measured("step_ms", "The median step"),
    column("extent", Integer, "Ranks with step times, plus those with operators and with links"),
    column("min_regression_percent", Float, "The threshold by which it is judged"),
)

night_figure = result_table(
    "night_figure",
    column("figure", Text, "What was measured: the step, a stage's work or a class of links"),
    column("unit", Text, "`ms`, where less is better, or `GB/s`, where more is"),
    column("value", Float, "The median"),
    column("error", Float, "Its standard error, from step to step; 0 if there is one step"),
    measured("size_mb", "Of a class of links: what its median link moves in a step"),
)

culprit = result_table(
    "culprit",
    column("rank", Integer, "A slow rank, or the sender of a slow link", optional=True),
    column("host", Text, "Its host", optional=True),
    column("device", Integer, "Its device", optional=True),
    column("is_link", Boolean, "Whether a link is at fault, not the rank"),
    column("dst_rank", Integer, "The receiver of the link", optional=True),
    column("dst_host", Text, "Its host", optional=True),
    column("dst_device", Integer, "Its device", optional=True),
    measured("cost_ms", "Step time lost: the middle of the finding's range"),
)


def stage_summaries() -> Select[Any]:
    parts = rank_summary.c[
        "step_ms", "computing_ms", "communication_ms", "transfer_ms", "waiting_ms", "free_ms"
    ]
    return by_run(
        rank_summary,
        rank_summary.c.stage,
        derived(func.count(), "rank_count", "Ranks of the stage that were read"),
        *(derived(func.avg(part), part.name, part.comment) for part in parts),
    ).group_by(run_result.c.run_id, rank_summary.c.stage)


def views() -> list[View]:
    return [
        View("rank_summaries", "rank that was read: where its step goes", by_run(rank_summary)),
        View("stage_summaries", "pipeline stage: the mean of its ranks", stage_summaries()),
        View("link_summaries", "link, against comparable ones", by_run(link_summary)),
        View("op_kind_summaries", "operator kind and role of group", by_run(op_kind_summary)),
        View("nights", "run with profiles, as history sees it", by_run(night)),
        View("night_figures", "figure that is followed over nights", by_run(night_figure)),
        View("culprits", "slow rank or link, with its hardware", by_run(culprit)),
    ]

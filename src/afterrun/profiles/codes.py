"""Findings about captures."""

from afterrun.core.findings import Code

MISSING_RANKS = Code(
    "missing-ranks",
    "warning",
    "The job had more ranks than have a capture in its latest profiling.",
    "Copy the other ranks' captures into the folder, or profile all ranks next time.",
)
UNPARSED_CAPTURE = Code(
    "unparsed-capture",
    "warning",
    "A capture holds raw data that the profiler has not yet turned into results.",
    "Parse it (`torch_npu.profiler.profiler.analyse(DIR)`, or `msprof --export=on` and "
    "`msprof --analyze=on`), then run again.",
)
INCOMPLETE_CAPTURE = Code(
    "incomplete-capture",
    "warning",
    "A capture lacks data that its peers have, or some of its events were unusable.",
    "Copy or parse the capture again.",
)
UNKNOWN_RANK = Code(
    "unknown-rank",
    "warning",
    "A capture does not say which rank it belongs to, so it was left out.",
    "Start profiling after the process group exists, and keep `profiler_info_N.json`.",
)
SEVERAL_JOBS = Code(
    "several-jobs",
    "warning",
    "The folder holds captures of more than one job. Only the newest was analysed.",
    "Give each job a folder of its own, or point at the one that you mean.",
)
EARLIER_CAPTURES = Code(
    "earlier-captures",
    "info",
    "Other folders hold older captures of the same shape, which were left out.",
    "Nothing, if they are this job's earlier profilings. Another job needs a folder of its own.",
)
UNMAPPED_LINKS = Code(
    "unmapped-links",
    "warning",
    "Some links end at a group position whose global rank the files do not tell.",
    "Profile all ranks, or record `parallel_group_info` in the profiler's metadata.",
)
INVALID_METADATA = Code(
    "invalid-metadata",
    "warning",
    "The parallel settings in a capture's metadata make no sense, and were not used.",
    "Check what the training script passes to `add_metadata_json`.",
)
PARTIAL_ANALYSIS = Code(
    "partial-analysis",
    "info",
    "Only the ranks or the step that were asked for were analysed.",
    "Leave out `--rank_list` and `--step_id` to analyse the whole job.",
)

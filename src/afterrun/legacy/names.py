"""The names of the files that MindSpore's profiler writes. `N` marks the device id or the rank."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Family = Literal["any", "ascend", "gpu", "newer"]

STEP_TRACE = "step_trace_raw_{}_detail_time.csv"
COMMUNICATION_PREFIX = "hccl_raw_"
RANK_INFO = "profiler_info_{}.json"
STEP_POINTS = "step_trace_point_info_{}.json"
SHARED_STEP_POINTS = "step_trace_point_info.json"  # MindSpore 1.2 writes one for the whole host

_PATTERNS: dict[Family, str] = {
    "any": r"""
        step_trace_raw_N_detail_time\.csv | step_trace_point_info_N\.json
        | timeline_(?:display|summary)_N\.json
        | pipeline_profiling_N\.json | minddata_pipeline_raw_N\.csv
        | minddata_pipeline_summary_N\.(?:json|csv) | minddata_cpu_utilization_N\.json
        | (?:device_queue|dataset_iterator|minddata_getnext)_profiling_N\.txt
        | cpu_op_(?:detail|type)_info_N\.csv | cpu_op_execute_timestamp_N\.txt
        | start_time_N\.txt
    """,
    "ascend": r"""
        hccl_raw_N\.csv | framework_raw_N\.csv
        | aicore_intermediate_N_(?:detail|type)\.csv | aicpu_intermediate_N\.csv
        | output_op_compute_time(?:_detail)?_N\.txt | output_format_data_hwts_N\.txt
        | output_data_preprocess_aicpu_N\.txt | output_timeline_data_N\.txt
        | min_cycle_counter_N\.txt | minddata_aicpu_N\.txt
        | ascend_timeline_(?:display|summary)_N\.json
        | memory_usage_(?:summary|details)_N\.json | memory_usage_N\.pb
        | flops_N\.txt | flops_(?:summary|scope)_N\.json
    """,
    "gpu": r"""
        gpu_op_(?:detail|type)_info_N\.csv | gpu_activity_data_N\.csv
        | gpu_timeline_(?:display|summary)_N\.json
        | (?:gpu_op|activity)_execute_timestamp_N\.txt | step_trace_profiling_N\.txt
    """,
    # From MindSpore 1.5 on, which puts the rank in every name.
    "newer": r"""
        (?:ascend|gpu)_cluster_analyse_[a-z_-]+_[0-9]+_[0-9]+_N\.csv
        | profiler_info_N\.json | flops_utilization_step_N\.json | dynamic_shape_info_N\.json
        | pynative_op_intermediate_N_(?:detail|type)\.csv | parallel_strategy_N\.(?:json|bin|pb)
    """,
}
_FAMILIES = {
    family: re.compile(patterns.replace("N", "([0-9]{1,9})"), re.X)
    for family, patterns in _PATTERNS.items()
}


class Name(NamedTuple):
    """A known name, taken apart around its one id."""

    before: str
    number: int
    after: str
    family: Family


@lru_cache(maxsize=1 << 14)  # every host has the same names
def parse_name(name: str) -> Name | None:
    for family, pattern in _FAMILIES.items():
        if (match := pattern.fullmatch(name)) and match.lastindex:
            start, end = match.span(match.lastindex)
            return Name(name[:start], int(name[start:end]), name[end:], family)
    return None

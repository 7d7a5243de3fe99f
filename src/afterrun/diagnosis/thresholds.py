"""How much it takes to be worth a finding: the `[thresholds]` table of `afterrun.toml`."""

from typing import Annotated

from msgspec import Meta, Struct

from afterrun.partitions.codes import DEFAULT_MAX_IMBALANCE


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    min_cost_percent: Annotated[
        float, Meta(gt=0, le=100, description="Name a rank or link that costs this much of a step")
    ] = 1.0
    min_excess_percent: Annotated[
        float,
        Meta(gt=0, le=100, description="A slow rank works this much of a step more than its peers"),
    ] = 2.0
    min_link_slowdown: Annotated[
        float, Meta(gt=1, description="A slow link takes this many times as long as its like")
    ] = 1.3
    max_stage_imbalance: Annotated[
        float, Meta(ge=1, description="Tell when the heaviest stage is this many times the mean")
    ] = 1.1
    min_regression_percent: Annotated[
        float, Meta(gt=0, description="A regression is this much worse than the median night")
    ] = 5.0
    max_partition_imbalance: Annotated[
        float,
        Meta(ge=1, description="Warn when the heaviest partition is this many times the mean"),
    ] = DEFAULT_MAX_IMBALANCE

"""How much it takes to be worth a finding: the `[thresholds]` table of `afterrun.toml`."""

from typing import Annotated

from msgspec import Meta, Struct


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    min_cost_percent: Annotated[
        float, Meta(gt=0, le=100, description="Name a rank or link that costs this much of a step")
    ] = 1.0
    max_partition_imbalance: Annotated[
        float,
        Meta(ge=1, description="Warn when the heaviest partition is this many times the mean"),
    ] = 1.5

"""Findings of the legacy conversion."""

from afterrun.core.findings import Code

MISSING_HOST = Code(
    "missing-host",
    "warning",
    "A host of the rank table has no folder in the legacy profile, so its ranks are left out.",
    "Copy the host's profiler folder into cluster_profiler, under its alias, then run again.",
)
MISSING_DEVICE = Code(
    "missing-device",
    "warning",
    "A host's folder in the legacy profile has no step trace for one of its devices.",
    "Collect that device's files again, unless it was not profiled.",
)
NOT_CONVERTED = Code(
    "not-converted",
    "warning",
    "Files or folders of the legacy profile were left out, because their rank cannot be told.",
    "If you need one, copy it yourself. The manifest lists them all.",
)
RANKS_ASSUMED = Code(
    "ranks-assumed",
    "warning",
    "The legacy profile was converted with ranks that its files and rank table do not settle.",
    "Check a few entries of the manifest against the job's logs.",
)

"""Findings of the launch check."""

from afterrun.core.findings import Code

INVALID_VARIABLE = Code(
    "invalid-variable",
    "error",
    "A launch variable has a value that is refused, or contradicts another or the rank table.",
    "Correct the variable in the launch script.",
)
DOUBTFUL_VARIABLE = Code(
    "doubtful-variable",
    "warning",
    "A launch variable is misspelt, differs between hosts, or may not do what was meant.",
    "Check the variable in the launch script.",
)
LAUNCH_NOTE = Code(
    "launch-note",
    "info",
    "A launch variable is valid, or may be set later, but is a known cause of failed starts.",
    "Nothing, if the job starts. If it does not, look here first.",
)
INVALID_RANK_TABLE = Code(
    "invalid-rank-table",
    "error",
    "The rank table breaks a rule that HCCL enforces when it starts.",
    "Correct the rank table, or generate it again on the training hosts.",
)
DOUBTFUL_RANK_TABLE = Code(
    "doubtful-rank-table",
    "warning",
    "The rank table goes against HCCL's guide, or works on some hardware only.",
    "Check the rank table against the hosts that the job runs on.",
)
RANK_TABLE_MISMATCH = Code(
    "rank-table-mismatch",
    "warning",
    "The profiles show ranks that the rank table lacks, or ranks on other devices than it gives.",
    "Check that the rank table is this run's: host and device names in findings come from it.",
)

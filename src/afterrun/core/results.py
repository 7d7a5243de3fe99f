"""What a stage hands to the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from afterrun.core.codes import WORKER_LOST
from afterrun.core.findings import Finding


class Check(NamedTuple):
    """Whether something was looked at. `note` gives the extent, or the reason why not."""

    name: str
    is_made: bool
    note: str = ""


@dataclass(frozen=True)
class StageResult:
    """Findings and rows of one stage.

    `rows` maps a table's name to named tuples whose fields are columns of that table. `shards`
    are SQLite files with more rows of the store's tables, too many to pass between processes.
    """

    findings: Sequence[Finding] = ()
    checks: Sequence[Check] = ()
    rows: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    shards: Sequence[Path] = ()
    is_provisional: bool = False  # for a mishap that its findings do not show

    @property
    def is_reusable(self) -> bool:
        """Whether the same input would give this result again, as it may not after a mishap."""
        is_mishap = (f.code == WORKER_LOST.name or "errno" in f.subject for f in self.findings)
        return not self.is_provisional and not any(is_mishap)

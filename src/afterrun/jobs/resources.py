"""Where a run is stored, and where its work is done."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Resources:
    store: Path
    workers: int = 0  # 0 is one a core
    dask: str = ""  # the address of a scheduler
    force: bool = False  # do every stage again, changed or not

"""Options that commands share."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from afterrun.store.location import store_path

if TYPE_CHECKING:
    from afterrun.jobs.resources import Resources

JobName = Annotated[
    str,
    Parameter(help="The job's name. Folders of one owner with the same name share a history."),
]
OutputFolder = Annotated[
    Path | None,
    Parameter(
        name=["--output_path", "--output-path", "-o"],
        help="Also write cluster_analysis_output/ into this folder.",
    ),
]
ExportType = Annotated[
    str, Parameter(alias="--export_type", help="text or db. By default, as the input is.")
]
ModeName = Annotated[
    str, Parameter(alias="-m", help="all, communication_time or communication_matrix.")
]
Force = Annotated[bool, Parameter(help="Do the work again even if the input has not changed.")]
LoadWithDgl = Annotated[
    bool, Parameter(help="Also load each partition with DGL itself (needs the dgl extra).")
]


@Parameter(name="*", group="Common options")
@dataclass(frozen=True)
class Common:
    store: Annotated[
        Path | None, Parameter(help="The results store. By default, afterrun.db in AFTERRUN_HOME.")
    ] = None
    json: Annotated[bool, Parameter(help="Print one JSON object.")] = False
    workers: Annotated[
        int,
        Parameter(help="Worker processes; 0 is one a core.", validator=validators.Number(gte=0)),
    ] = 0
    dask: Annotated[str, Parameter(help="Use the workers of this Dask scheduler.")] = ""
    fail_on: Annotated[
        Literal["warning", "error"], Parameter(help="Exit with 1 on a finding this severe.")
    ] = "error"
    log_level: Annotated[
        Literal["debug", "info", "warning", "error", "critical"],
        Parameter(
            help="How much to log on standard error.",
            converter=lambda _, tokens: _log_level(tokens[0].value),
        ),
    ] = "warning"

    def __post_init__(self) -> None:
        log = logging.getLogger("afterrun")  # not the root logger, which is Prefect's
        log.handlers, log.propagate = [logging.StreamHandler()], False
        log.setLevel(self.log_level.upper())

    @property
    def store_file(self) -> Path:
        return store_path(self.store)

    def resources(self, *, force: bool = False) -> "Resources":
        from afterrun.jobs.resources import Resources

        return Resources(self.store_file, self.workers, self.dask, force)


def _log_level(text: str) -> str:
    if text.upper() not in logging.getLevelNamesMapping():
        raise ValueError("Choose debug, info, warning, error or critical.")
    return text.lower()


DEFAULTS = Common()

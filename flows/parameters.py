"""The flows' parameters. The Prefect UI makes its forms of these."""

import os
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote_to_bytes

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from afterrun.core.scope import Scope
from afterrun.export.forms import ExportForm
from afterrun.jobs.resources import Resources
from afterrun.store.location import store_path


def as_parameter(path: Path) -> str:
    """Parameters travel as JSON, so a path that is not UTF-8 goes as a `file:` address."""
    return str(path) if str(path).isprintable() else path.as_uri()


def as_path(parameter: str) -> Path:
    address = parameter.removeprefix("file://")
    return Path(parameter if address == parameter else os.fsdecode(unquote_to_bytes(address)))


def _absolute(path: str) -> str:
    if path and not as_path(path).is_absolute():
        raise ValueError("give an absolute path: a deployed run starts in a temporary folder")
    return path


AbsolutePath = Annotated[str, AfterValidator(_absolute)]
Folder = Annotated[AbsolutePath, Field(min_length=1)]


class Options(BaseModel):
    """Where results go, who does the work, and what a job may lead us to read."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    store: AbsolutePath = Field(
        default="",
        title="Store",
        description="The results store. Empty: afterrun.db in AFTERRUN_HOME.",
    )
    workers: int = Field(
        default=0, ge=0, title="Workers", description="Processes to use. 0: one a core."
    )
    dask: str = Field(
        default="",
        title="Dask scheduler",
        description="Such as tcp://head:8786. Empty: this machine.",
    )
    force: bool = Field(
        default=False,
        title="Force",
        description="Do every stage again, even if nothing has changed.",
    )
    confine: bool = Field(
        default=True,
        title="Confine to the job's folder",
        description="Refuse links and paths that lead out of it, except to the allowed roots.",
    )
    allowed_roots: list[Folder] = Field(
        default=[],
        title="Allowed roots",
        description="Folders that any job may lead to, such as datasets.",
    )

    @property
    def resources(self) -> Resources:
        return Resources(store_path(self.store), self.workers, self.dask, self.force)

    def scope(self, *own: str) -> Scope:
        """`own` are the paths that the operator gave for this run."""
        roots = (as_path(root).resolve() for root in (*own, *self.allowed_roots) if root)
        return Scope(tuple(roots) if self.confine else None)


class Output(BaseModel):
    """The files of msprof-analyze, for MindStudio Insight."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    folder: AbsolutePath = Field(
        default="",
        title="Folder",
        description="Receives cluster_analysis_output/. Empty: write none.",
    )
    form: ExportForm = Field(
        default="input", title="Form", description="input: as the captures are."
    )


DEFAULT_OPTIONS, NO_OUTPUT = Options(), Output()

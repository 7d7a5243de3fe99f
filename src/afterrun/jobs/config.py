"""`afterrun.toml`: what a job's owner may settle. All of it is optional."""

import os
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from afterrun.core.errors import UnreadableFileError
from afterrun.core.text import read_text
from afterrun.core.tree import Tree
from afterrun.diagnosis.thresholds import Thresholds

FILE_NAME = "afterrun.toml"


class Inputs(Struct, frozen=True, forbid_unknown_fields=True):
    """Paths, relative to the job's folder."""

    profiles: Annotated[str, Meta(description="The folder in which to look for captures")] = ""
    legacy: Annotated[str, Meta(description="The folder that holds `cluster_profiler/`")] = ""
    env_file: Annotated[str, Meta(description="The saved launch environment")] = ""
    rank_table: Annotated[str, Meta(description="The HCCL rank table")] = ""
    partitions: Annotated[str, Meta(description="The partition config, or its folder")] = ""
    dataset: Annotated[str, Meta(description="The chunked dataset's folder")] = ""
    assignment: Annotated[str, Meta(description="The partition assignment's folder")] = ""


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(max_length=200)] = ""
    inputs: Inputs = Inputs()
    thresholds: Thresholds = Thresholds()


def config_file(tree: Tree) -> Path | None:
    refused = (error.path.name for error in tree.refused if error.path.parent == tree.root)
    names = (*tree.folders[tree.root].files, *refused)
    return next((tree.root / name for name in names if name.lower() == FILE_NAME), None)


def read_config(tree: Tree) -> Config:
    if (path := config_file(tree)) is None:
        return Config()
    text = read_text(tree.scope.file(path))
    try:
        return msgspec.convert(tomllib.loads("\n".join(text.splitlines())), Config, strict=False)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        advice = "Put text in double quotes, and write paths with forward slashes."
        raise UnreadableFileError(path, f"it is not TOML: {error}", advice) from error
    except msgspec.ValidationError as error:
        known = (
            f"name, [inputs] ({', '.join(Inputs.__struct_fields__)}) "
            f"and [thresholds] ({', '.join(Thresholds.__struct_fields__)})"
        )
        cause = str(error).replace("Object contains unknown field", "there is no key")
        raise UnreadableFileError(
            path, cause.replace("`$.", "`"), f"The keys are {known}."
        ) from error


def named_path(tree: Tree, given: str) -> Path | None:
    """A path from `[inputs]`, which must exist and lie within the scope."""
    if not given:
        return None
    path = tree.scope.require(tree.root / given.replace("\\", "/"))
    if not os.path.exists(path):
        raise UnreadableFileError(
            path, f"{FILE_NAME} names it, but it does not exist", "Mend the path."
        )
    return Path(os.path.realpath(path))

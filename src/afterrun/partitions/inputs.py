"""Finding a job's partitioned graph, and every file that its verdict depends on."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from afterrun.core.errors import AfterrunError, UnreadableFileError
from afterrun.core.scope import Scope
from afterrun.core.tree import Tree, scan
from afterrun.partitions.codes import DEFAULT_MAX_IMBALANCE
from afterrun.partitions.config import InvalidConfigError, read_config
from afterrun.partitions.dataset import read_dataset

ASSIGNMENT_META = "partition_meta.json"

_DATASET_META = "metadata.json"
_CONFIG_KEY = re.compile(r'"(?:node_map|edge_map)"\s*:\s*[\[{]|"(?:halo_hops|part_graph\w*)"\s*:')
_PART_FILE = re.compile(r"graph\.dgl|node_feat\.dgl|fused_csc_sampling_graph\.pt")


@dataclass(frozen=True)
class GraphInputs:
    """`configs` has one entry unless several compete. `dataset` is the dataset's metadata file."""

    configs: tuple[Path, ...]
    dataset: Path | None
    assignment: Path | None
    load_with_dgl: bool
    max_imbalance: float
    scope: Scope = field(repr=False)  # no part of the fingerprint: `files` shows what it allows
    files: tuple[Path, ...]


def find_graph(
    tree: Tree,
    *,
    partitions: Path | None = None,
    dataset: Path | None = None,
    assignment: Path | None = None,
    load_with_dgl: bool = False,
    max_imbalance: float = DEFAULT_MAX_IMBALANCE,
) -> GraphInputs | None:
    """The graph in `tree`, or the one named; `None` if there is neither.

    `max_imbalance` is the ratio of the largest partition to the mean above which we warn.
    """
    if not max_imbalance >= 1:
        raise AfterrunError(f"The imbalance limit is {max_imbalance}. Give a ratio of 1 or more.")
    scope = tree.scope
    configs = _named_configs(tree, _named(partitions, scope)) if partitions else _configs(tree)
    if not configs:
        return None
    if len(configs) > 1:
        return GraphInputs(configs, None, None, load_with_dgl, max_imbalance, scope, configs)
    beside = configs[0].parent.parent
    if dataset:
        dataset = _named(dataset, scope)
        dataset = _named(dataset / _DATASET_META, scope) if dataset.is_dir() else dataset
    else:
        dataset = _if_present(beside, Path("dataset", _DATASET_META), scope)
    if assignment:
        assignment = _named(assignment, scope)
    else:
        assignment = _if_present(beside, Path("assignment"), scope)
    files = tuple(filter(scope.allows, _files(configs[0], dataset, assignment, scope)))
    return GraphInputs(configs, dataset, assignment, load_with_dgl, max_imbalance, scope, files)


def assignment_file(folder: Path, node_type: str) -> Path:
    return folder / f"{node_type}.txt"


def _named(path: Path, scope: Scope) -> Path:
    if not os.path.exists(scope.require(path)):
        raise AfterrunError(f"{path} does not exist. Check the path.")
    # A file keeps its own place even if it is a link, since the paths in it start from there.
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _named_configs(tree: Tree, path: Path) -> tuple[Path, ...]:
    if not path.is_dir():
        return (path,)
    configs = _configs(tree if path == tree.root else scan(path, tree.scope))
    if not configs:
        advice = "Name the folder that holds part0/ and the JSON file that DGL wrote beside it."
        raise AfterrunError(f"{path} holds no partition config. {advice}")
    return tuple(config for config in configs if config.parent == path) or configs


def _configs(tree: Tree) -> tuple[Path, ...]:
    configs = set(tree.json_files(_CONFIG_KEY))
    # A config may be too damaged to be known by its content. Then its place gives it away.
    homes = {path.parent.parent for path in tree.files(_PART_FILE) if path.parent.name == "part0"}
    homes -= {config.parent for config in configs}
    files = [home / name for home in homes & set(tree.folders) for name in tree.folders[home].files]
    files += [error.path for error in tree.refused if error.path.parent in homes]
    return tuple(sorted(configs.union(path for path in files if path.suffix.lower() == ".json")))


def _if_present(folder: Path, name: Path, scope: Scope) -> Path | None:
    """What is there but may not be read counts as present, so that the refusal is reported."""
    path = folder / name
    if not scope.allows(folder):
        return None
    try:
        scope.require(path).lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (UnreadableFileError, OSError):
        pass
    return path


def _files(
    config_path: Path, dataset: Path | None, assignment: Path | None, scope: Scope
) -> Iterator[Path]:
    """What cannot be read here is reported by the stage, and names no further files."""
    yield config_path
    with suppress(UnreadableFileError, InvalidConfigError):
        config = read_config(config_path, scope)
        for part in config.parts:
            yield from part.paths()
        if assignment:
            yield assignment / ASSIGNMENT_META
            yield from (assignment_file(assignment, name) for name in config.maps["node"].types)
        if dataset:
            yield dataset
            yield from read_dataset(dataset, scope).paths()

"""Finding a legacy profile: a folder with `cluster_profiler/<alias>/profiler/` for each host."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from afterrun.core.errors import UnreadableFileError
from afterrun.core.scope import Scope
from afterrun.core.tree import Folder, Tree
from afterrun.launch.rank_table import find_rank_tables

CLUSTER = "cluster_profiler"
PROFILER = "profiler"
MAPPING = "host_ips_mapping.txt"


@dataclass(frozen=True)
class LegacyInputs:
    """A legacy profile as it was listed. Whether it can be converted is for `plan` to say.

    `folders` has `cluster_profiler`, each host's folder and each `profiler` in it, by their paths
    under `root`. `other_roots` are further legacy profiles, and `other_tables` the rank tables
    that compete where none was named.
    """

    root: Path
    scope: Scope = field(repr=False)  # no part of the fingerprint: `files` shows what it allows
    mapping: Path
    rank_table: Path | None
    folders: Mapping[Path, Folder]
    refused: tuple[UnreadableFileError, ...]
    is_root_certain: bool
    other_roots: tuple[Path, ...]
    other_tables: tuple[Path, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        """All that the conversion depends on."""
        settings = [self.mapping, *([self.rank_table] if self.rank_table else [])]
        listed = (path / name for path, folder in self.folders.items() for name in folder.files)
        return (*filter(self.scope.allows, settings), *listed)


def find_legacy(tree: Tree, *, rank_table: Path | None = None) -> LegacyInputs | None:
    """The legacy profile in `tree`, if there is one."""
    roots = _roots(tree)
    if not roots:
        return None
    root = roots[0]
    folders = _folders(tree, root / CLUSTER)
    places = {root / CLUSTER, *folders, *(folder.path for folder in folders.values())}
    names = tree.listing(root).files
    tables = [rank_table.absolute()] if rank_table else find_rank_tables(tree)
    tables = [path for path in tables if path.parent == root] or tables
    return LegacyInputs(
        root=root,
        scope=tree.scope,
        mapping=root / next((name for name in names if name.lower() == MAPPING), MAPPING),
        rank_table=tables[0] if len(tables) == 1 else None,
        folders=folders,
        refused=tuple(e for e in tree.refused if {e.path, e.path.parent} & places),
        is_root_certain=len(roots) == 1 or root == tree.root,
        other_roots=tuple(roots[1:]),
        other_tables=tuple(tables) if len(tables) > 1 else (),
    )


def _roots(tree: Tree) -> list[Path]:
    listed = [path for path, folder in tree.folders.items() if CLUSTER in folder.subfolders]
    refused = [error.path.parent for error in tree.refused if error.path.name == CLUSTER]
    return [root for root in dict.fromkeys(listed + refused) if _looks_legacy(tree, root)]


def _looks_legacy(tree: Tree, root: Path) -> bool:
    """The name alone is not enough: people give it to folders of newer profiles too."""
    has_mapping = MAPPING in map(str.lower, tree.folders[root].files)
    return has_mapping or any(path.name == PROFILER for path in _folders(tree, root / CLUSTER))


def _folders(tree: Tree, cluster: Path) -> dict[Path, Folder]:
    paths = [cluster]
    for alias in tree.listing(cluster).subfolders:
        paths += [cluster / alias, cluster / alias / PROFILER]
    return {path: folder for path in paths if (folder := tree.listed(path))}

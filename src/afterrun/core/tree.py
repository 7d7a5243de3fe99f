"""One listing of a job's folder, in which every stage looks for its input."""

import os
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from afterrun.core.errors import AfterrunError, UnreadableFileError, reading
from afterrun.core.limits import MAX_FOLDER_DEPTH, MAX_TREE_ENTRIES
from afterrun.core.scope import Scope
from afterrun.core.text import read_head

# Leftovers of file managers, archivers and tools, and the drafts that we publish by renaming.
_IGNORED = re.compile(
    r"\._.*|\.DS_Store|__MACOSX|__pycache__|\.git|\.ipynb_checkpoints|\.snapshot|\.venv"
    r"|\.afterrun-.*|lost\+found|site-packages"
)
# Known by name, and so many that opening each to learn its kind would be most of a quiet night.
_PROFILER_JSON = re.compile(
    r"(profiler_info|profiler_metadata|communication|cluster_communication|trace_view|msprof_"
    r"|flops_|memory_usage_|minddata_|pipeline_profiling_|step_trace_point|(ascend_|gpu_)?timeline_(display|summary)).*"
)
_MOST_KEPT_HEADS = 1024  # each stage looks at them; a dataset of JSON files must not fill memory


@dataclass(frozen=True)
class Folder:
    """The names in one folder, sorted. `files` are regular files that the scope allows."""

    path: Path
    files: tuple[str, ...]
    subfolders: tuple[str, ...]


@dataclass(frozen=True)
class Tree:
    """Every folder under `root`, parents first.

    `refused` has what could not be entered or followed. A stage must not take such an entry for
    an absent one.
    """

    root: Path
    scope: Scope
    folders: Mapping[Path, Folder]
    refused: tuple[UnreadableFileError, ...]

    def listed(self, path: Path) -> Folder | None:
        """The folder at `path`, also if it was listed under another name."""
        return self.folders.get(path) or self._by_real_path.get(os.path.realpath(path))

    def listing(self, path: Path) -> Folder:
        """As `listed`, but empty where there is no folder."""
        return self.listed(path) or Folder(path, (), ())

    def files(self, name: re.Pattern[str]) -> Iterator[Path]:
        """The files whose whole name matches."""
        for folder in self.folders.values():
            yield from (folder.path / file for file in folder.files if name.fullmatch(file))

    def json_files(self, marker: re.Pattern[str]) -> list[Path]:
        """The JSON files, plain or gzipped, with `marker` near their start: finding by content."""
        heads = self._kept_heads
        return [it for it in self._json_paths if marker.search(heads.get(it) or read_head(it))]

    @cached_property
    def _by_real_path(self) -> dict[str, Folder]:
        return {os.path.realpath(path): folder for path, folder in self.folders.items()}

    @cached_property
    def _json_paths(self) -> list[Path]:
        return [
            folder.path / name
            for folder in self.folders.values()
            for name in folder.files
            if name.lower().endswith((".json", ".json.gz")) and not _PROFILER_JSON.match(name)
        ]

    @cached_property
    def _kept_heads(self) -> dict[Path, str]:
        return {path: read_head(path) for path in self._json_paths[:_MOST_KEPT_HEADS]}


def scan(root: Path, scope: Scope | None = None) -> Tree:
    """List `root`. Symlinks are followed, and a folder that is reached twice is listed once."""
    scope = scope or Scope()
    root = Path(os.path.realpath(root))
    with reading(scope.require(root)):
        if not root.is_dir():
            raise AfterrunError(f"{root} is not a folder. Check the path.")
    folders: dict[Path, Folder] = {}
    refused: list[UnreadableFileError] = []
    seen: set[tuple[int, int]] = set()
    entry_count = 0
    # Links wait until the real folders are done, so that a folder goes by its own name.
    real, linked = deque([(root, 0)]), deque[tuple[Path, int]]()
    while real or linked:
        path, depth = (real or linked).popleft()
        try:
            entries = _entries(path, depth, seen)
        except UnreadableFileError as error:
            if path == root:
                raise
            refused.append(error)
            continue
        if entries is None:
            continue
        entry_count += len(entries)
        if entry_count > MAX_TREE_ENTRIES:
            raise AfterrunError(
                f"{root} holds more than {MAX_TREE_ENTRIES:,} files. Point at one job's folder."
            )
        files, subfolders = [], []
        for entry in entries:
            try:
                if entry.is_symlink():
                    _check_link(path / entry.name, scope)
            except UnreadableFileError as error:
                refused.append(error)
                continue
            if entry.is_file():
                files.append(entry.name)
            elif entry.is_dir():
                subfolders.append(entry.name)
                (linked if entry.is_symlink() else real).append((path / entry.name, depth + 1))
        folders[path] = Folder(path, tuple(files), tuple(subfolders))
    return Tree(root, scope, folders, tuple(refused))


def _entries(path: Path, depth: int, seen: set[tuple[int, int]]) -> list[os.DirEntry[str]] | None:
    """The entries of a folder by name, or `None` if it has been listed under another path."""
    if depth > MAX_FOLDER_DEPTH:
        cause = f"it lies more than {MAX_FOLDER_DEPTH} folders deep"
        raise UnreadableFileError(path, cause, "Move it higher up.")
    with reading(path):
        info = path.stat()
        if (info.st_dev, info.st_ino) in seen:
            return None
        seen.add((info.st_dev, info.st_ino))
        with os.scandir(path) as listing:
            entries = [entry for entry in listing if not _IGNORED.fullmatch(entry.name)]
    return sorted(entries, key=lambda entry: entry.name)


def _check_link(path: Path, scope: Scope) -> None:
    if not os.path.exists(scope.require(path)):
        raise UnreadableFileError(path, "the link leads nowhere", "Mend or remove the link.")

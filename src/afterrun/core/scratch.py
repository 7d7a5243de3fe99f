"""Scratch folders that go away whatever happens, and files that appear only when complete."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from afterrun.core.errors import AfterrunError

_PREFIX = ".afterrun-"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private folder in `parent`, so on its file system: what is built there can be renamed out.

    It is locked while in use. Those that killed runs left behind are unlocked, and are removed.
    """
    parent.mkdir(parents=True, exist_ok=True)
    clear_leftovers(parent)
    while True:
        try:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        except OSError as error:  # name the folder that the user knows
            raise OSError(error.errno, error.strerror, str(parent)) from error
        # Another run may sweep the folder away before we hold its lock.
        with suppress(FileNotFoundError, BlockingIOError):
            lock = _lock(folder)
            if (folder / "lock").exists():
                break
            os.close(lock)
    try:
        yield folder
    finally:
        os.close(lock)
        shutil.rmtree(folder, ignore_errors=True)


def clear_leftovers(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # in use, or not ours
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                lock = _lock(folder)
                shutil.rmtree(folder, ignore_errors=True)
                os.close(lock)


def _lock(folder: Path) -> int:
    descriptor = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise
    except OSError:
        # Some cluster file systems have no locks. Using a folder is fine there; sweeping is not.
        if any(path.name != "lock" for path in folder.iterdir()):
            os.close(descriptor)
            raise
    return descriptor


@contextmanager
def published(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces the file `target` if the block ends well."""
    if target.is_dir():
        raise AfterrunError(f"{target} is a folder. Give the name of a file.")
    with scratch_folder(target.parent) as folder:
        yield folder / "draft"
        (folder / "draft").replace(target)

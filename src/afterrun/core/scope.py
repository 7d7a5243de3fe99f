"""Which paths a job may lead us to."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from afterrun.core.errors import UnreadableFileError, reading


@dataclass(frozen=True)
class Scope:
    """The resolved folders that may be read, or `None` for all that the user can read.

    Unattended runs read other people's folders with the operator's rights, so every path that
    comes from a job (a symlink, a config, a variable) passes through here first.
    """

    roots: tuple[Path, ...] | None = None

    def wider(self, root: Path) -> "Scope":
        return self if self.roots is None else Scope((root.resolve(), *self.roots))

    def allows(self, path: Path) -> bool:
        if self.roots is None:
            return True
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(root) for root in self.roots)

    def require(self, path: Path) -> Path:
        """`path`, if it may be read. The refusal does not tell whether the target exists."""
        with reading(path):
            if self.allows(path):
                return path
        advice = "Move it into the job's folder, or have the operator allow it (--allow-root)."
        raise UnreadableFileError(path, "it leads outside the job's folder", advice)

    def file(self, path: Path) -> Path:
        """`path`, if it may be read and is a regular file: opening a pipe would hang."""
        with reading(path):
            if not stat.S_ISREG(self.require(path).stat().st_mode):
                raise ValueError("it is not a regular file")
        return path

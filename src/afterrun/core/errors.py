"""Errors that are shown to the user as one message, with no traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from afterrun.core.codes import UNREADABLE_FILE
from afterrun.core.findings import Finding

# What a network file system reports while it recovers, or a machine that is short of something
# for a while. Trying again can help only with these.
_PASSING_ERRNOS = {
    *(errno.EAGAIN, errno.EBUSY, errno.EINTR, errno.EIO, errno.ESTALE, errno.ETIMEDOUT),
    *(errno.EMFILE, errno.ENFILE, errno.ENOMEM),
}


class AfterrunError(Exception):
    """The work cannot be done. The message says why, and what to do."""


class UnreadableFileError(AfterrunError):
    """One file cannot be used. A stage turns this into a finding and goes on."""

    def __init__(self, path: Path, cause: str, advice: str = UNREADABLE_FILE.advice) -> None:
        super().__init__(path, cause, advice)
        self.path, self.cause, self.advice = path, cause, advice

    def __str__(self) -> str:
        return f"Cannot read {self.path}: {self.cause}. {self.advice}"

    def finding(self, **subject: Any) -> Finding:
        message = f"Cannot read {self.path}: {self.cause}."
        return UNREADABLE_FILE(message, advice=self.advice, path=str(self.path), **subject)


class DeniedFileError(UnreadableFileError):
    """The fault lies with our rights, which can change while the file stays as it is."""

    def finding(self, **subject: Any) -> Finding:
        return super().finding(errno="EACCES", **subject)


def is_passing(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _PASSING_ERRNOS


@contextmanager
def reading(path: Path, *damage: type[Exception]) -> Iterator[None]:
    """Blame `path` for lasting I/O errors, for bad values, and for the given kinds of error."""
    bad_content: tuple[type[Exception], ...] = (ValueError, OverflowError, *damage)
    try:
        yield
    except OSError as error:
        # A full disk is about what we write, not about the file that we read.
        if is_passing(error) or error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        cause = (error.strerror or str(error)).lower()
        if isinstance(error, PermissionError):
            raise DeniedFileError(path, cause, "Ask its owner for read access.") from error
        raise UnreadableFileError(path, cause) from error
    except RecursionError as error:
        raise UnreadableFileError(path, "it is nested too deeply") from error
    except bad_content as error:
        raise UnreadableFileError(path, str(error).rstrip(".")[:300]) from error


def explained(error: BaseException) -> str:
    """Any error as one message for the user."""
    if isinstance(error, AfterrunError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = (
            "Free some space; nothing was lost." if is_full else "Check the path and its rights."
        )
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}. {advice}"
    if isinstance(error, MemoryError):
        return "Out of memory. Try fewer --workers, or a machine with more."
    return (
        f"{type(error).__name__}: {error}. This is a fault in afterrun. "
        "Please report it, with the output of --log-level debug."
    )

"""Progress bars on standard error, for long work on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 0.5


def tracked(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield `items`. A bar appears only once the work proves long."""
    remaining, started = iter(items), time.monotonic()
    for done, item in enumerate(remaining, start=1):
        yield item
        if done < total and time.monotonic() - started > _QUIET_SECONDS and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            console = Console(stderr=True)
            yield from track(remaining, label, total, done, console=console, transient=True)

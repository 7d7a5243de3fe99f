"""The commands, and how their errors become a message and an exit status."""

import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from afterrun import __version__
from afterrun.cli import pipeline, stages, stored
from afterrun.cli.output import plain, print_json
from afterrun.core.errors import explained

CANNOT_RUN = 2
COMMANDS: dict[str, Sequence[Callable[..., int]]] = {
    "Whole jobs (with Prefect)": pipeline.COMMANDS,
    "One stage": stages.COMMANDS,
    "The store": stored.COMMANDS,
}

app = App(
    name="afterrun",
    version=__version__,
    help="Was a training job launched and partitioned correctly, and what slowed it?",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
for order, (title, commands) in enumerate(COMMANDS.items()):
    group = Group(title, sort_key=order)
    for place, command in enumerate(commands):
        app.command(command, group=group, sort_key=place)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        status = command(*bound.args, **bound.kwargs) or 0
        sys.stdout.flush()
        return status
    except CycloptsError as error:
        message = f"{error} See `afterrun {' '.join([*(error.command_chain or ()), '--help'])}`."
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        logging.getLogger(__name__).debug("The command failed", exc_info=True)
        message = explained(error)
    print(f"afterrun: {plain(message)}", file=sys.stderr)
    if "--json" in arguments:
        print_json({"status": "failed", "run_id": None, "findings": [], "error": message})
    return CANNOT_RUN

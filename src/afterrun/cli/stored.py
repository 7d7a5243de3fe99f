"""Commands that work on the store."""

from afterrun.cli.history import compare, history

COMMANDS = (history, compare)

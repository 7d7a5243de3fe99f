"""Commands that run the Prefect flows."""

COMMANDS = ()

"""Prefect flows, each a short list of steps, and the servers that they run on."""

import afterrun.tasks  # noqa: F401  (turns telemetry off before Prefect is imported)

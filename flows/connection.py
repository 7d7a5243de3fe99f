"""Getting a Prefect server to run a command's flow on: the configured one, or a temporary one."""

import atexit
import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from afterrun.core.errors import AfterrunError
from afterrun.flows import server_process
from afterrun.tasks import TELEMETRY_OFF

_START_TIMEOUT_S = 120


@contextmanager
def prefect_server() -> Iterator[None]:
    """Enter before importing a flow, so that a temporary server starts up meanwhile."""
    if not logging.getLogger("afterrun").isEnabledFor(logging.INFO):
        # The command says what happened. The server still gets the logs.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from prefect.settings import get_current_settings

    if url := get_current_settings().api.url:
        require_reachable(url, "Start it, or unset PREFECT_API_URL to use a temporary server.")
        yield
        return
    url, password = _start_temporary_server()
    keep_from_proxies(url)

    from prefect import settings

    updates: dict[Any, object] = {
        settings.PREFECT_API_URL: url,
        settings.PREFECT_API_AUTH_STRING: password,
        settings.PREFECT_API_REQUEST_TIMEOUT: _START_TIMEOUT_S,
        settings.PREFECT_LOGGING_TO_API_ENABLED: False,
        settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
    }
    with settings.temporary_settings(updates):
        yield


def _start_temporary_server() -> tuple[str, str]:
    """On loopback and behind a password, since other people share a login node."""
    folder = tempfile.mkdtemp(prefix="afterrun-prefect-")  # private, and on a local disk
    password = f"afterrun:{secrets.token_urlsafe(32)}"
    ours = {
        "PREFECT_HOME": folder,
        "PREFECT_LOGGING_LEVEL": "CRITICAL",
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    }
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")
    } | TELEMETRY_OFF
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = server_process.start(listener, inherited | ours, folder)
        atexit.register(server.communicate)  # after Prefect's threads have sent their last
        return f"http://127.0.0.1:{listener.getsockname()[1]}/api", password


def keep_from_proxies(url: str) -> None:
    """Clusters set a proxy for everything, which would then be sent our password."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(
        filter(None, [exempt, urlsplit(url).hostname])
    )


def require_reachable(url: str, advice: str, timeout_s: float = 10) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True, httpx_settings={"timeout": timeout_s}) as client:
        try:
            client.read_flows(limit=1)
        except Exception as error:
            is_refused = "401" in str(error)
            advice = "Set PREFECT_API_AUTH_STRING to its password." if is_refused else advice
            cause = "it wants a password" if is_refused else str(error).partition("\n")[0]
            raise AfterrunError(
                f"Cannot use the Prefect server at {url}: {cause}. {advice}"
            ) from error

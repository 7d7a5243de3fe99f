"""Server, UI and nightly schedule on one machine."""

import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afterrun.core.errors import AfterrunError
from afterrun.flows import server_process
from afterrun.flows.connection import keep_from_proxies, require_reachable
from afterrun.store.location import home, private_folder


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @property
    def url(self) -> str:
        host = socket.getfqdn() if self.host in ("0.0.0.0", "::") else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"


def password_file() -> Path:
    """`user:password`, made once. Whoever reaches a Prefect server can run code as its operator."""
    path = private_folder(home()) / "server-password"
    path.touch(0o600)
    path.chmod(0o600)
    if not path.read_text().strip():
        path.write_text(f"admin:{secrets.token_urlsafe(24)}\n")
    return path


def serve(
    address: Address,
    cron: str,
    timezone: str,
    night: dict[str, Any],
    announce: Callable[[Path], None],
) -> None:
    """Run until interrupted. `night` has the nightly flow's parameters, `options` among them."""
    password = password_file()
    os.environ.update(_settings(address, password.read_text().strip()))
    keep_from_proxies(address.url)

    import prefect

    deployments = _deployments(cron, timezone, night)
    with _server(address):
        announce(password)
        prefect.serve(*deployments, pause_on_shutdown=False, print_starting_message=False)


def _settings(address: Address, password: str) -> dict[str, str]:
    state = private_folder(home() / "prefect")
    origins = {address.url, f"http://localhost:{address.port}"}
    return {
        "PREFECT_HOME": os.environ.get("PREFECT_HOME", str(state)),
        "PREFECT_API_URL": f"{address.url}/api",
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": ",".join(sorted(origins)),
        "PREFECT_SERVER_UI_API_URL": "/api",  # so the UI works through an SSH tunnel as well
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(state / "ui"),
    }


def _deployments(cron: str, timezone: str, night: dict[str, Any]) -> list[Any]:
    from prefect.client.schemas.objects import ConcurrencyLimitConfig
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from afterrun.flows import stages
    from afterrun.flows.job import job
    from afterrun.flows.nightly import nightly

    try:
        schedule = Cron(cron, timezone=timezone, slug="nightly")
        scheduled = nightly.to_deployment(
            "nightly",
            schedule=schedule,
            parameters=night,
            concurrency_limit=ConcurrencyLimitConfig(limit=1),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    except ValueError as error:
        advice = 'Write them as in --cron "30 2 * * *" --timezone Europe/Berlin.'
        raise AfterrunError(f"No schedule comes of {cron!r} in {timezone!r}. {advice}") from error
    flows: list[Any] = [job, stages.analyze, stages.verify, stages.check_env, stages.convert]
    shared = {"options": night["options"]}
    by_hand = {"parameters": shared, "entrypoint_type": EntrypointType.MODULE_PATH}
    return [scheduled, *(flow.to_deployment("manual", **by_hand) for flow in flows)]


@contextmanager
def _server(address: Address) -> Iterator[None]:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        advice = "Choose another --port or --host."
        raise AfterrunError(
            f"Cannot listen at {address.url}: {error.strerror}. {advice}"
        ) from error
    with listener:
        server = server_process.start(listener, os.environ)
    try:
        require_reachable(
            f"{address.url}/api", "The lines above may say why it did not start.", 180
        )
        yield
    finally:
        server.communicate()

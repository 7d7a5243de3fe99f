"""Talking to a real Prefect server, as the UI does."""

import os
from dataclasses import dataclass

import httpx

from tests.support import wait_for


def without_prefect_settings():
    """Our environment, less any server or profile of the developer's own. Telemetry stays off."""
    chosen = ("PREFECT_API_", "PREFECT_PROFILE", "PREFECT_HOME", "PREFECT_SERVER_API_")
    return {name: value for name, value in os.environ.items() if not name.startswith(chosen)}


@dataclass(frozen=True)
class Server:
    url: str
    password: str

    @property
    def settings(self):
        return {"PREFECT_API_URL": f"{self.url}/api", "PREFECT_API_AUTH_STRING": self.password}

    def request(self, method, path, body=None):
        login = tuple(self.password.split(":"))
        url = f"{self.url}/api/{path}"
        answer = httpx.request(method, url, json=body, auth=login, trust_env=False, timeout=60)
        return answer.raise_for_status().json() if answer.content else None

    def find(self, kind, **filters):
        return self.request("POST", f"{kind}/filter", filters)

    def is_up(self):
        try:
            return self.request("GET", "health")
        except httpx.TransportError:
            return False

    def deployment(self, name):
        return self.request("GET", f"deployments/name/{name}")

    def ended(self, run_id):
        def state():
            run = self.request("GET", f"flow_runs/{run_id}")
            return run["state_type"] in ("COMPLETED", "FAILED", "CRASHED") and run

        return wait_for(state, "the flow run to end", 240)

    def artifacts(self, run_id):
        found = self.find("artifacts", artifacts={"flow_run_id": {"any_": [run_id]}})
        return {(it["key"] or it["type"]).partition("-")[0]: it["data"] for it in found}

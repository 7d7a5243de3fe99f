"""`deployments/` on a real Prefect server and process worker."""

import re
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import SimpleQueue

import pytest
import yaml

from afterrun.simulate.ascend import write_job
from tests.flows.servers import Server, without_prefect_settings
from tests.support import (
    AFTERRUN,
    PROJECT,
    SMALL,
    column,
    copy_demo_graph,
    free_port,
    running,
    wait_for,
)


@pytest.fixture(scope="module")
def hook():
    """The address of a webhook, and the messages that it gets."""
    messages = SimpleQueue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.put(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{receiver.server_port}/", messages
        receiver.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory, hook):
    home, port = tmp_path_factory.mktemp("prefect"), free_port()
    server = Server(f"http://127.0.0.1:{port}", "admin:for-this-test")
    settings = {
        "AFTERRUN_HOME": str(home),
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_API_AUTH_STRING": server.password,
        "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_WORKER_QUERY_SECONDS": "1",
    }
    options = {"env": without_prefect_settings() | server.settings | settings, "cwd": home}

    def call(program, *arguments):
        done = subprocess.run(
            [AFTERRUN.with_name(program), *arguments], capture_output=True, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr

    with running("prefect", "server", "start", "--port", port, log=home / "server.log", **options):
        wait_for(server.is_up, "the server", 240)
        call("prefect", "work-pool", "create", "afterrun", "--type", "process")
        with running(
            "prefect", "worker", "start", "-p", "afterrun", log=home / "worker.log", **options
        ):
            declared = PROJECT / "deployments/prefect.yaml"
            call("prefect", "--no-prompt", "deploy", "--prefect-file", declared, "--all")
            kind = server.request("GET", "block_types/slug/webhook")["id"]
            (shape,) = server.find(
                "block_schemas", block_schemas={"block_type_id": {"any_": [kind]}}
            )
            block = {"name": "ours", "block_type_id": kind, "block_schema_id": shape["id"]}
            server.request("POST", "block_documents/", block | {"data": {"url": hook[0]}})
            call("python", PROJECT / "deployments/automate.py", "webhook/ours")
            yield server


def test_every_flow_is_registered_with_a_form_that_explains_itself(server):
    deployments = server.find("deployments")
    assert len(deployments) == 6
    for deployment in deployments:
        form = deployment["parameter_openapi_schema"]
        models = [model["properties"] for model in form["definitions"].values()]
        for name, field in (
            item for fields in (form["properties"], *models) for item in fields.items()
        ):
            assert "description" in field or "$ref" in field, name
            assert "anyOf" not in field, name  # which the UI shows as tabs of types
    nightly = server.deployment("afterrun-nightly/nightly")
    assert nightly["global_concurrency_limit"]["limit"] == 1
    assert nightly["schedules"][0]["schedule"]["timezone"] == "UTC"
    declared = yaml.safe_load((PROJECT / "deployments/automations.yaml").read_text())["automations"]
    assert {it["name"] for it in server.find("automations")} == {it["name"] for it in declared}


def test_a_run_through_the_api_leaves_rows_artifacts_and_notices(server, hook, tmp_path, store):
    job = tmp_path / "![x](y) <b>job"
    write_job(job, SMALL)
    copy_demo_graph(job / "graph")
    parameters = {"job_dir": str(job), "options": {"store": str(store)}}
    deployment = server.deployment("afterrun-job/manual")["id"]
    started = server.request(
        "POST", f"deployments/{deployment}/create_flow_run", {"parameters": parameters}
    )
    run = server.ended(started["id"])
    assert (run["state_type"], run["run_count"], run["name"]) == ("FAILED", 1, job.name)
    assert "Partition 2" in run["state"]["message"]
    assert column(store, "SELECT count(DISTINCT rank) FROM comm_ops") == [8]

    artifacts = server.artifacts(run["id"])
    assert artifacts.keys() == {"summary", "captures", "partitions", "progress"}
    assert "run-1.html" in artifacts["summary"]
    assert not re.search(r"<b>|\]\(", artifacts["summary"] + artifacts["captures"])
    expected = {f"partition {n}" for n in column(store, "SELECT partition FROM partitions")}
    mine = {"id": {"any_": [run["id"]]}}
    wait_for(
        lambda: expected <= {it["name"] for it in server.find("task_runs", flow_runs=mine)}, "tasks"
    )
    messages = hook[1].get(timeout=90) + hook[1].get(timeout=90)
    assert "Report:" in messages
    assert "is Failed" in messages


def test_a_short_schedule_fires_by_itself(server, tmp_path, store):
    write_job(tmp_path / "job", SMALL)
    deployment = server.deployment("afterrun-nightly/nightly")["id"]
    soon = (datetime.now(UTC) + timedelta(seconds=8)).isoformat()
    parameters = {"root": str(tmp_path), "quiet_minutes": 0, "options": {"store": str(store)}}
    hourly = {"interval": 3600, "anchor_date": soon}
    schedule = {"slug": "nightly", "schedule": hourly, "parameters": parameters}
    server.request("PATCH", f"deployments/{deployment}", {"schedules": [schedule]})
    wanted = {"deployment_id": {"any_": [deployment]}, "state": {"type": {"any_": ["COMPLETED"]}}}
    (night,) = wait_for(lambda: server.find("flow_runs", flow_runs=wanted), "the schedule", 240)
    assert night["auto_scheduled"]
    subflows = server.find("flow_runs", flow_runs={"parent_flow_run_id": {"any_": [night["id"]]}})
    assert [(it["name"], it["state_type"]) for it in subflows] == [("job", "COMPLETED")]
    assert column(store, "SELECT status FROM runs") == ["ok"]

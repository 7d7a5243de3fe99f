"""The example job's folder, night by night. Tonight's has planted faults."""

import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

from afterrun.simulate.ascend import write_job
from afterrun.simulate.scenario import Scenario

SLOW_RANK = 21
SLOW_LINK = (2, 3)

_HEALTHY = Scenario(tp=4, dp=4, pp=2, steps=4, layers=8)
_GRAPH = Path(__file__).with_name("demo_graph")  # written by DGL, with one edge's source changed
_DAY_S = 86_400


def write_night(folder: Path, nights_ago: int) -> None:
    """Make `folder` hold what the job left that night, and nothing else."""
    shutil.rmtree(folder, ignore_errors=True)
    started_at_s = (time.time() // _DAY_S - nights_ago - 1) * _DAY_S + 23 * 3600
    job = replace(_HEALTHY, seed=nights_ago, started_at_s=started_at_s)
    if nights_ago == 0:
        job = replace(job, slow_ranks={SLOW_RANK: 1.3}, slow_links={SLOW_LINK: 3.0})
        shutil.copytree(_GRAPH, folder / "graph")
    write_job(folder / "profiles", job)
    (folder / "hccl.json").write_text(json.dumps(_rank_table(job), indent=2))
    variables = {
        "RANK_TABLE_FILE": "hccl.json",
        "RANK_SIZE": job.world_size,
        "HCCL_CONNECT_TIMEOUT": 1200,
        "HCCL_BUFFSIZE": 400 if nights_ago else 200,
    }
    (folder / "launch.env").write_text("".join(f"export {k}={v}\n" for k, v in variables.items()))


def _rank_table(job: Scenario) -> dict[str, object]:
    devices: dict[str, list[dict[str, str]]] = {}
    for rank in range(job.world_size):
        device = {
            "device_id": job.device_of(rank),
            "device_ip": f"192.0.2.{rank + 1}",
            "rank_id": rank,
        }
        devices.setdefault(job.host_of(rank), []).append({k: str(v) for k, v in device.items()})
    return {
        "version": "1.0",
        "status": "completed",
        "server_count": str(len(devices)),
        "server_list": [{"server_id": host, "device": own} for host, own in devices.items()],
    }

"""The launch check as a whole command, on a usual launch and on a very large one."""

import json
from pathlib import Path

from benchmarks.legacy import DEVICES, rank_table
from benchmarks.measure import AFTERRUN, Figure, measure

MAX_SECONDS = 0.7


def _figure(folder: Path, host_count: int, max_s: float | None) -> Figure:
    rank_count = host_count * DEVICES
    variables = {f"UNRELATED_SETTING_{number}": "x" * 80 for number in range(200)}
    variables |= {"MXREC_LOG_LEVEL": "INFO", "HCCL_CONNECT_TIMEOUT": "1200"}
    variables |= {"RANK_TABLE_FILE": "hccl.json", "RANK_SIZE": str(rank_count)}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "hccl.json").write_text(json.dumps(rank_table(host_count)))
    env_file = folder / "launch.env"
    env_file.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    command = [AFTERRUN, "check-env", "--env-file", env_file, "--store", folder / "store.db"]
    # Touched, so that no run reuses the result of the one before.
    cost = measure(command, before=env_file.touch)
    case = f"`check-env`, {len(variables)} variables and {rank_count:,} ranks"
    if max_s is None:
        return Figure(case, str(cost))
    return Figure(case, str(cost), target=f"under {max_s} s", is_met=cost.wall_s < max_s)


def figures(work: Path) -> list[Figure]:
    return [
        _figure(work / "launch-usual", 128, MAX_SECONDS),
        _figure(work / "launch-large", 2048, None),
    ]

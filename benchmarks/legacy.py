"""Converting a legacy profile of 128 hosts with 8 devices each, against `cp -r` of it."""

import json
import random
from pathlib import Path

from benchmarks.measure import AFTERRUN, Figure, made_once, measure, remover

HOSTS, DEVICES = 128, 8
MAX_RATIO = 1.3

# The names and sizes of one real device's files, but for hccl_raw, which is made below.
_SIZES_BYTES = {
    "aicore_intermediate_{}_detail.csv": 10_836,
    "aicore_intermediate_{}_type.csv": 628,
    "aicpu_intermediate_{}.csv": 363,
    "ascend_timeline_display_{}.json": 53_267,
    "ascend_timeline_summary_{}.json": 95,
    "dataset_iterator_profiling_{}.txt": 9,
    "device_queue_profiling_{}.txt": 45,
    "flops_summary_{}.json": 67,
    "framework_raw_{}.csv": 45_717,
    "minddata_aicpu_{}.txt": 147,
    "minddata_cpu_utilization_{}.json": 557,
    "minddata_pipeline_raw_{}.csv": 327,
    "output_data_preprocess_aicpu_{}.txt": 364,
    "output_format_data_hwts_{}.txt": 18_352,
    "output_op_compute_time_{}.txt": 11_396,
    "output_op_compute_time_detail_{}.txt": 15_044,
    "output_timeline_data_{}.txt": 12_937,
    "pipeline_profiling_{}.json": 743,
    "step_trace_point_info_{}.json": 80,
    "step_trace_raw_{}_detail_time.csv": 70_000,
}


def _communication(chance: random.Random) -> bytes:
    """Six steps of 97 operators, with the average row as MindSpore 1.3 writes it: 160 kB."""

    def costs() -> list[object]:
        links = {link: {"SDMA": [chance.random() for _ in range(3)]} for link in ("1-0", "0-0")}
        return [chance.random(), chance.random(), links]

    def cell(value: object) -> str:
        return '"' + json.dumps(value).replace('"', '""') + '"'

    names = [f"allReduce_{number}_1" for number in range(97)]
    rows = ["step_num,communication_cost,wait_cost,link_info,communication_operator_cost"]
    for step in map(str, range(1, 7)):
        operators = {name: [step, *costs()] for name in names}
        rows.append(f"{step},2.2,231.5,{cell(costs()[2])},{cell(operators)}")
    rows.append(f'-,2.2,231.5,{cell(costs()[2])},"{ {name: costs() for name in names} }"')
    return "\r\n".join([*rows, ""]).encode()


def rank_table(host_count: int) -> dict[str, object]:
    def device(host: int, number: int) -> dict[str, str]:
        address, rank = f"2001:db8::{host:x}:{number}", host * DEVICES + number
        return {"device_id": str(number), "device_ip": address, "rank_id": str(rank)}

    servers = [
        {"server_id": f"node{host}", "device": [device(host, number) for number in range(DEVICES)]}
        for host in range(host_count)
    ]
    head = {"version": "1.0", "status": "completed", "server_count": str(host_count)}
    return {**head, "server_list": servers}


def make_tree(root: Path) -> None:
    chance = random.Random(0)
    contents = {name: chance.randbytes(size) for name, size in _SIZES_BYTES.items()}
    contents["hccl_raw_{}.csv"] = _communication(chance)
    for host in range(HOSTS):
        folder = root / f"cluster_profiler/{host + 1}/profiler"
        folder.mkdir(parents=True)
        for device in range(DEVICES):
            for name, content in contents.items():
                (folder / name.format(device)).write_bytes(content)
    (root / "hccl.json").write_text(json.dumps(rank_table(HOSTS)))
    (root / "host_ips_mapping.txt").write_text("".join(f"node{h} {h + 1}\n" for h in range(HOSTS)))


def figures(work: Path) -> list[Figure]:
    source, output = made_once(work / "legacy", make_tree), work / "legacy-output"
    clear = remover(output)
    ours = measure([AFTERRUN, "convert", "--src_dir", source, "--dst_dir", output], before=clear)
    plain = measure(["cp", "-r", source, output], before=clear)
    clear()
    ratio, file_count = ours.wall_s / plain.wall_s, HOSTS * DEVICES * (len(_SIZES_BYTES) + 1)
    return [
        Figure(
            case=f"`convert`, {HOSTS} hosts of {DEVICES} devices, {file_count:,} files",
            ours=str(ours),
            other=f"`cp -r`: {plain}",
            result=f"{ratio:.2f} times as long",
            target=f"at most {MAX_RATIO} times",
            is_met=ratio <= MAX_RATIO,
        )
    ]

"""Small msprof, msmonitor and MindSpore captures. No real ones are public, so these follow the
formats' descriptions, and `tests/export/test_peer.py` has msprof-analyze read them."""

import json

from afterrun.profiles.ascend_names import group_hash
from afterrun.simulate.ascend_files import write_tables

GROUP_ID = "192.0.2.1%eth0_60000_0_1738895486152654"
GROUP = group_hash(GROUP_ID)
EPOCH_NS = 1_767_225_600 * 10**9

# Name, start and duration in microseconds, megabytes. Each moves its data in 10 microseconds.
OPS = [
    ("hcom_allReduce__654_0_1", 100, 50, 0.2),
    ("hcom_allReduce__654_1_1", 300, 40, 0.05),
    ("hcom_reduceScatter__654_2_1", 400, 20, 0.1),
    ("hcom_reduce__654_3_1", 450, 20, 0.15),
    ("hcom_receive__654_4_1", 500, 10, 0.1),
    ("hcom_allGather__654_5_1", 505, 95, 0.1),
]
KERNELS = [(0, 120), (200, 100)]
# So: computing 220, communication 230, of which 20 overlapped; 600 in all, 170 free; bubble 10.


def write_msprof(folder, rank, form, *, stamp="20260101000000123", device=None, host="11"):
    device = rank if device is None else device
    capture = folder / f"PROF_000001_{stamp}_{'ABCDEFGH'[device]}{host}X"
    for name in (f"device_{device}", "analyze", "mindstudio_profiler_output"):
        (capture / name).mkdir(parents=True)
    info = {"hostname": f"host{host}", "hostUid": host} | (
        {} if rank is None else {"rank_id": rank}
    )
    (capture / f"device_{device}/info.json.{device}").write_text(json.dumps(info))
    own = device % 2
    if form == "db":
        write_task_db(capture / f"msprof_{stamp[:14]}.db", host=host)
        write_analyzer_db(capture / "analyze/communication_analyzer.db", own)
        return capture
    records = {f"{name}@{GROUP}": _record(*figures) for name, *figures in OPS}
    records["Total Op Info"] = _record(0, 235, 0.7)
    (capture / "analyze/communication.json").write_text(json.dumps(records))
    matrix = {
        f"{name}@{GROUP}": {
            f"{own}-{dst}": {"Transport Type": transport, **_moved(size_mb)}
            for dst, transport in ((own, "LOCAL"), (1 - own, "HCCS"))
        }
        for name, _, _, size_mb in OPS
    }
    (capture / "analyze/communication_matrix.json").write_text(json.dumps(matrix))
    totals = {
        "Computing": 110,
        "Communication": 115,
        "Communication(Not Overlapped)": 105,
        "Free": 85,
    }
    events = [
        {"name": name, "ph": "X", "ts": "1.0", "dur": dur} for name, dur in totals.items()
    ] * 2
    events += [{"name": name, "ph": "X", "dur": dur} for name, _, dur, _ in OPS]
    timeline = capture / f"mindstudio_profiler_output/msprof_{stamp[:14]}.json"
    timeline.write_text(json.dumps([{"name": "process_name", "ph": "M"}, *events]))
    return capture


def write_mindspore(folder, rank):
    capture = folder / f"worker_{rank}_20260101000000123_ascend_ms"
    (capture / "ASCEND_PROFILER_OUTPUT").mkdir(parents=True)
    (capture / f"PROF_000001_20260101000000123_AB/device_{rank}").mkdir(parents=True)
    (capture / f"PROF_000001_20260101000000123_AB/device_{rank}/info.json.{rank}").write_text("{}")
    (capture / f"profiler_info_{rank}.json").write_text("{}")
    write_task_db(capture / f"ASCEND_PROFILER_OUTPUT/ascend_mindspore_profiler_{rank}.db")
    write_analyzer_db(capture / "ASCEND_PROFILER_OUTPUT/communication_analyzer.db", rank)
    return capture


def write_task_db(path, *, host="11", kernels=KERNELS, steps=(), device=0):
    def span(start_us, duration_us):
        return EPOCH_NS + start_us * 1000, EPOCH_NS + (start_us + duration_us) * 1000

    tables = {
        "HOST_INFO (hostUid TEXT, hostName TEXT)": [(host, f"host{host}")],
        "RANK_DEVICE_MAP (rankId INTEGER, deviceId INTEGER)": [(-1, device)],
        "META_DATA (name TEXT, value TEXT)": [("SCHEMA_VERSION", "1.0.0")],
        "STRING_IDS (id INTEGER, value TEXT)": [(99, GROUP_ID), *enumerate(op[0] for op in OPS)],
        "COMMUNICATION_OP (opName INTEGER, startNs INTEGER, endNs INTEGER, groupName INTEGER)": [
            (index, *span(*op[1:3]), 99) for index, op in enumerate(OPS)
        ],
        "TASK (startNs INTEGER, endNs INTEGER, globalTaskId INTEGER)": [
            (*span(*kernel), index) for index, kernel in enumerate(kernels)
        ],
        "COMPUTE_TASK_INFO (name INTEGER, globalTaskId INTEGER)": [
            (0, index) for index in range(len(kernels))
        ],
    }
    if steps:
        rows = [(number, *span(*times)) for number, *times in steps]
        tables["STEP_TIME (id INTEGER, startNs INTEGER, endNs INTEGER)"] = rows
    write_tables(path, tables)


def write_analyzer_db(path, own):
    named = "hccl_op_name TEXT, group_name TEXT"
    moved = "transport_type TEXT, transit_size NUMERIC, transit_time NUMERIC, bandwidth NUMERIC"
    times = "start_timestamp, elapse_time, transit_time, wait_time, synchronization_time, idle_time"
    packets = "large_packet_ratio, package_size, count, total_duration"
    tables = {
        f"CommAnalyzerTime ({named}, {times})": [
            (name, GROUP, *list(_record(*figures)["Communication Time Info"].values())[:6])
            for name, *figures in OPS
        ],
        f"CommAnalyzerBandwidth ({named}, {moved}, {packets})": [
            (name, GROUP, transport, *_moved(size_mb).values(), 0, *packet)
            for name, _, _, size_mb in OPS
            for transport, packet in (("HCCS", (size_mb, 1, 0.01)), ("SDMA", (0, 0, 0)))
        ],
        f"CommAnalyzerMatrix ({named}, src_rank TEXT, dst_rank TEXT, {moved})": [
            (name, GROUP, own, dst, transport, *_moved(size_mb).values())
            for name, _, _, size_mb in OPS
            for dst, transport in ((own, "LOCAL"), (1 - own, "HCCS"))
        ],
    }
    write_tables(path, tables)


def _moved(size_mb):
    bandwidth = round(size_mb / 0.01, 4)
    return {"Transit Size(MB)": size_mb, "Transit Time(ms)": 0.01, "Bandwidth(GB/s)": bandwidth}


def _record(start_us, duration_us, size_mb):
    times = {
        "Start Timestamp(us)": EPOCH_NS / 1000 + start_us,
        "Elapse Time(ms)": duration_us / 1000,
        "Transit Time(ms)": 0.01,
        "Wait Time(ms)": 0,
        "Synchronization Time(ms)": 0,
        "Idle Time(ms)": duration_us / 1000 - 0.01,
        "Wait Time Ratio": 0,
        "Synchronization Time Ratio": 0,
    }
    moved = _moved(size_mb) | {"Large Packet Ratio": 0}
    traffic = {
        "HCCS": moved | {"Size Distribution": {str(size_mb): [1, 0.01]}},
        "SDMA": moved | {"Size Distribution": {}},
    }
    return {"Communication Time Info": times, "Communication Bandwidth Info": traffic}

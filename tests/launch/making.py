"""Valid rank tables of every form, and short ways to check a launch."""

import json

from afterrun.launch.stage import check_launch, named_launch

SECRET = "hunter2-planted"
REC_SDK = {"MXREC_LOG_LEVEL": "INFO", "ASCEND_VISIBLE_DEVICES": "0-7"}
TABLE_MODE = {"RANK_TABLE_FILE": "/train/hccl.json", "HCCL_CONNECT_TIMEOUT": "1200"}
CM_MODE = {
    "CM_CHIEF_IP": "192.0.2.1",
    "CM_CHIEF_PORT": "60001",
    "CM_CHIEF_DEVICE": "0",
    "CM_WORKER_IP": "192.0.2.2",
    "CM_WORKER_SIZE": "8",
}


def servers_table(hosts=2, devices=(0, 1)):
    servers = [
        {
            "server_id": f"192.0.2.{host + 1}",
            "device": [
                {
                    "device_id": str(device),
                    "device_ip": f"198.51.100.{host * len(devices) + index}",
                    "rank_id": str(host * len(devices) + index),
                }
                for index, device in enumerate(devices)
            ],
        }
        for host in range(hosts)
    ]
    head = {"version": "1.0", "status": "completed", "server_count": str(hosts)}
    return {**head, "server_list": servers}


def pods_table():
    table = servers_table(hosts=4)
    for number, server in enumerate(table["server_list"]):
        for device in server["device"]:
            device["super_device_id"] = str(number % 2 * 2 + int(device["device_id"]))
    names = [{"server_id": server["server_id"]} for server in table["server_list"]]
    pods = [{"super_pod_id": str(pod), "server_list": names[2 * pod :][:2]} for pod in (0, 1)]
    return {**table, "version": "1.2", "super_pod_list": pods}


def ranks_table():
    ranks = [
        {"rank_id": n, "local_id": n, "device_id": n, "level_list": [{"net_layer": 0}]}
        for n in range(4)
    ]
    return {"version": "2.0", "rank_count": 4, "rank_list": ranks}


def lab_table():
    instances = [
        {"server_id": server["server_id"], "rank_id": device.pop("rank_id"), "devices": [device]}
        for server in servers_table()["server_list"]
        for device in server["device"]
    ]
    counts = {"device_num": "4", "server_num": "2", "instance_count": "4"}
    head = {"status": "completed", "deploy_mode": "lab", "para_plane_nic_location": "device"}
    group = {"group_name": "", **counts, "instance_list": instances}
    return {**head, "group_count": "1", "group_list": [group]}


def cloud_table():
    instances = [
        {
            "pod_name": f"pod{number}",
            "server_id": server["server_id"],
            "devices": [{k: d[k] for k in ("device_id", "device_ip")} for d in server["device"]],
        }
        for number, server in enumerate(servers_table()["server_list"])
    ]
    counts = {"device_count": "4", "instance_count": "2"}
    group = {"group_name": "training", **counts, "instance_list": instances}
    return {"status": "completed", "group_count": "1", "group_list": [group]}


FORMS = (servers_table, pods_table, ranks_table, lab_table, cloud_table)


def edited(table, edits):
    """`edits` maps a path such as `server_list.0.server_id` to a value; `None` removes it."""
    for path, value in edits.items():
        *steps, key = (int(step) if step.isdigit() else step for step in path.split("."))
        owner = table
        for step in steps:
            owner = owner[step]
        if value is None:
            del owner[key]
        else:
            owner[key] = value
    return table


def write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(table, indent=1))
    return path


def write_env(path, variables):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{k}={v}\n" for k, v in variables.items() if v is not None))
    return path


def check(folder, variables, table=None):
    """The result for a saved environment, with a copy of the table beside it."""
    if table:
        write_table(folder / "hccl.json", table)
    return check_launch(named_launch(write_env(folder / "launch.env", variables), None))


def problems(result):
    """Code and variable of each finding above `info`."""
    return [(f.code, f.subject.get("variable")) for f in result.findings if f.severity != "info"]


def values(result):
    return {row.name: row.value for row in result.rows["launch_variable"]}


def mutated(content, chance):
    """`content` with a few bytes flipped, dropped, repeated or replaced by syntax."""
    data = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice((0, 1, 1, 3, 40))
        syntax = chance.choice((b'"', b"'", b"\n", b"\0", b"=", b"-1", b"null", b"[]", b"9" * 30))
        data[start:end] = chance.choice((b"", chance.randbytes(1), data[start:end] * 2, syntax))
    return bytes(data)

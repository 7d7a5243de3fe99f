import pytest

from afterrun.launch.check import TABLE_RULES, check_table
from afterrun.launch.rank_table import read_rank_table
from tests.launch.making import (
    FORMS,
    cloud_table,
    edited,
    lab_table,
    pods_table,
    ranks_table,
    servers_table,
    write_table,
)

A, B = "server_list.0", "server_list.1"
A0, A1, B0, B1 = (f"{server}.device.{n}" for server in (A, B) for n in (0, 1))
GROUP = "group_list.0"
FIRST, SECOND = f"{GROUP}.instance_list.0", f"{GROUP}.instance_list.1"
POD = "super_pod_list.0"
SPARE = {"device_id": "2", "device_ip": "198.51.100.99"}

# Each case breaks its rule and no other.
BROKEN = [
    ("status", servers_table, {"status": "initializing"}),
    ("status", servers_table, {"status": None}),
    ("status", ranks_table, {"status": "initializing"}),
    ("status", dict, {"status": "initializing"}),
    ("version", servers_table, {"version": "3.0"}),
    ("version", servers_table, {"version": 1.0}),
    ("version", servers_table, {"version": None}),
    ("version", lab_table, {"version": "1.0"}),
    ("id-types", servers_table, {f"{A0}.rank_id": 0}),
    ("id-types", servers_table, {"server_count": 2}),
    ("id-types", lab_table, {f"{FIRST}.rank_id": 0}),
    ("id-types", ranks_table, {"rank_list.1.rank_id": "1"}),
    ("counts", servers_table, {"server_count": "3"}),
    ("counts", ranks_table, {"rank_count": 10**12}),
    ("counts", lab_table, {f"{GROUP}.server_num": "1"}),
    ("counts", lab_table, {"group_count": None}),
    ("counts", cloud_table, {f"{GROUP}.device_count": "8"}),
    ("counts", cloud_table, {f"{GROUP}.instance_count": "1"}),
    ("server-count-given", servers_table, {"server_count": None}),
    ("devices-listed", servers_table, {f"{B}.device": []}),
    ("devices-listed", servers_table, {"server_list": [], "server_count": "0"}),
    ("server-ids", servers_table, {f"{B}.server_id": "192.0.2.1"}),
    ("server-ids", servers_table, {f"{B}.server_id": ""}),
    ("server-id-length", servers_table, {f"{B}.server_id": "n" * 65}),
    ("rank-ids", servers_table, {f"{B1}.rank_id": "2"}),
    ("rank-ids", servers_table, {f"{B1}.rank_id": "4000000000"}),
    ("rank-ids", servers_table, {f"{B1}.rank_id": "-1"}),
    ("rank-ids", ranks_table, {"rank_list.0.rank_id": 4}),
    ("rank-blocks", servers_table, {f"{A1}.rank_id": "2", f"{B0}.rank_id": "1"}),
    ("cloud-order", cloud_table, {f"{FIRST}.server_id": "192.0.2.9"}),
    ("device-ids", servers_table, {f"{A1}.device_id": "0"}),
    ("device-ids", servers_table, {f"{A1}.device_id": None}),
    ("device-ids", lab_table, {f"{FIRST}.devices.0.device_id": "8"}),
    ("device-ids", lab_table, {f"{FIRST}.devices.0.device_id": "1"}),
    ("device-ids", ranks_table, {"rank_list.0.device_id": 65}),
    ("device-id-range", servers_table, {f"{A1}.device_id": "16"}),
    ("equal-servers", servers_table, {B1: None}),
    ("groups", cloud_table, {f"{SECOND}.pod_name": "pod0"}),
    ("groups", cloud_table, {f"{SECOND}.devices.1": None, f"{GROUP}.device_count": "3"}),
    ("lab-form", lab_table, {"para_plane_nic_location": "host"}),
    ("rank-levels", ranks_table, {"rank_list.0.local_id": 65}),
    ("rank-levels", ranks_table, {"rank_list.0.level_list": [{"net_layer": 1}]}),
    ("rank-levels", ranks_table, {"rank_list.0.level_list": [{"net_layer": 0}] * 2}),
    ("addresses", servers_table, {f"{A0}.device_ip": "-.-.-.-"}),
    ("addresses", servers_table, {f"{A}.host_ip": "node1"}),
    ("own-addresses", servers_table, {f"{B1}.device_ip": "198.51.100.0"}),
    ("own-addresses", servers_table, {f"{B1}.device_ip": "198.51.100.8,198.51.100.9"}),
    ("own-addresses", ranks_table, {"rank_list.0.device_ip": "::a,0::A"}),
    ("addresses-given", servers_table, {f"{A0}.device_ip": ""}),
    ("addresses-given", pods_table, {f"{A0}.device_ip": None}),
    ("host-address-only", servers_table, {f"{A0}.device_ip": None, f"{A}.host_ip": "192.0.2.1"}),
    ("address-family", servers_table, {f"{A0}.device_ip": "2001:db8::1"}),
    ("address-family", servers_table, {f"{A}.host_ip": "2001:db8::1", f"{B}.host_ip": "192.0.2.2"}),
    ("loopback", servers_table, {f"{A}.server_id": "127.0.0.1"}),
    ("ports", servers_table, {f"{A0}.device_port": "65536"}),
    ("free-ports", servers_table, {f"{A0}.device_port": "80"}),
    ("free-ports", servers_table, {f"{A0}.host_port": "6000", f"{A1}.host_port": "6000"}),
    ("super-pods", pods_table, {f"{POD}.super_pod_id": ""}),
    ("super-pods", pods_table, {f"{POD}.server_list.1": None}),
    ("super-pods", pods_table, {f"{POD}.server_list.1.server_id": "elsewhere"}),
    ("super-device-ids", pods_table, {f"{B0}.super_device_id": "0"}),
    ("super-device-ids", pods_table, {f"{B0}.super_device_id": None}),
    (
        "pod-blocks",
        pods_table,
        {
            f"{POD}.server_list.1.server_id": "192.0.2.4",
            "super_pod_list.1.server_list.1.server_id": "192.0.2.2",
        },
    ),
]


def broken_rules(path, table):
    return [f.subject["rule"] for f in check_table(read_rank_table(write_table(path, table)))]


@pytest.mark.parametrize(("rule", "make", "edits"), BROKEN)
def test_a_fault_breaks_its_rule_only(tmp_path, rule, make, edits):
    assert broken_rules(tmp_path / "t.json", edited(make(), edits)) == [rule]


def test_the_name_must_end_in_json(tmp_path):
    assert broken_rules(tmp_path / "t.txt", servers_table()) == ["file-name"]
    assert broken_rules(tmp_path / "t.JSON", servers_table()) == []


def test_every_rule_has_a_failing_case():
    assert {"file-name", *(case[0] for case in BROKEN)} == {rule.name for rule in TABLE_RULES}


def test_the_lab_form_takes_one_device_an_instance_and_a_power_of_two(tmp_path):
    table = lab_table()
    table["group_list"][0]["instance_list"][0]["devices"].append(SPARE)
    findings = check_table(read_rank_table(write_table(tmp_path / "t.json", table)))
    (message,) = (f.message for f in findings if f.subject["rule"] == "lab-form")
    assert "the instance of rank 0 has 2 devices, 192.0.2.1 has 3 devices" in message


def one_pod():
    return edited(pods_table(), {"server_list.3": None, "server_list.2": None, "server_count": "2"})


@pytest.mark.parametrize(
    ("make", "edits"),
    [
        *((make, {}) for make in FORMS),
        (lambda: servers_table(hosts=1), {f"{A0}.device_ip": "", f"{A1}.device_ip": None}),
        (lambda: servers_table(devices=range(16)), {"cluster_list": [], f"{A}.pod_ip": "x"}),
        (one_pod, {"super_pod_list.1": None, f"{A0}.device_ip": None}),
        (pods_table, {"super_pod_list": None, "server_count": None}),
        (servers_table, {f"{A0}.rank_id": "1", f"{A1}.rank_id": "0"}),
        (servers_table, {f"{A0}.host_port": "6000", f"{B0}.host_port": "6000"}),
        (servers_table, {f"{A}.server_id": "n" * 64, f"{A0}.device_port": "65535"}),
        (ranks_table, {"rank_list.0.level_list": [{"net_layer": 0}, {"net_layer": 3}]}),
    ],
)
def test_a_valid_table_passes_every_rule(tmp_path, make, edits):
    assert broken_rules(tmp_path / "t.json", edited(make(), edits)) == []

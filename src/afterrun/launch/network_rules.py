"""The rules for a rank table's addresses, ports and super pods."""

from collections.abc import Iterator
from ipaddress import ip_address

from afterrun.core.findings import spans
from afterrun.launch.allowed import PORT, address_of
from afterrun.launch.codes import DOUBTFUL_RANK_TABLE as DOUBTFUL
from afterrun.launch.codes import INVALID_RANK_TABLE as INVALID
from afterrun.launch.rank_table import RankTable, Slot
from afterrun.launch.rules import Rules
from afterrun.launch.table_cases import REFUSED, described, place, repeated, split_up
from afterrun.launch.table_schema import Scalar, SuperPod, whole_number

RULES = Rules[RankTable, str]()

_PORT_KEYS = ("device_port", "host_port", "backup_device_port")


def _listed(addresses: str | None) -> list[str]:
    return addresses.split(",") if addresses else []


def _device_addresses(table: RankTable) -> list[str]:
    return [address for slot in table.slots for address in _listed(slot.written.device_ip)]


def _pods(table: RankTable) -> tuple[SuperPod, ...]:
    """The parser of version 1.0 passes over the list."""
    return table.document.super_pod_list if table.document.version == "1.2" else ()


def _pod_of_server(table: RankTable) -> dict[Scalar, Scalar]:
    return {s.server_id: pod.super_pod_id for pod in _pods(table) for s in pod.server_list}


def _unreachable(table: RankTable, *, with_host_ip: bool) -> Iterator[str]:
    """Devices without an address that talk to other hosts. One super pod has its own network."""
    if len(table.hosts) > 1 and len(_pods(table)) != 1:
        given = {str(server.server_id) for server in table.servers if server.host_ip}
        for slot in table.slots:
            if not slot.written.device_ip and (slot.host in given) == with_host_ip:
                yield f"{place(slot)} has no device_ip"


@RULES.add(INVALID, "An address must be an IPv4 or IPv6 address.", REFUSED)
def addresses(table: RankTable) -> Iterator[str]:
    for slot in table.slots:
        for key in ("device_ip", "backup_device_ip"):
            if not all(map(address_of, _listed(written := getattr(slot.written, key)))):
                yield f"{described(key, written)} for {place(slot)}"
    for server in table.servers:
        if server.host_ip and not address_of(server.host_ip):
            yield f"{described('host_ip', server.host_ip)} for {server.server_id}"


@RULES.add(INVALID, "No two devices may share an address, and all must have equally many.", REFUSED)
def own_addresses(table: RankTable) -> Iterator[str]:
    # An IPv6 address has many spellings.
    spellings: dict[bytes, str] = {}
    parsed = ((address_of(text), text) for text in _device_addresses(table))
    yield from repeated("device_ip", (spellings.setdefault(a, text) for a, text in parsed if a))
    if len(sizes := {len(_listed(slot.written.device_ip)) for slot in table.slots} - {0}) > 1:
        yield f"its devices have {spans(sizes)} addresses"


@RULES.add(
    INVALID,
    "With several servers each device needs a device_ip, unless they form one super pod or give "
    "a host_ip.",
    REFUSED,
)
def addresses_given(table: RankTable) -> Iterator[str]:
    return _unreachable(table, with_host_ip=False)


@RULES.add(
    DOUBTFUL, "A host_ip should not stand in for device addresses.", "A2 machines refuse that."
)
def host_address_only(table: RankTable) -> Iterator[str]:
    return _unreachable(table, with_host_ip=True)


@RULES.add(
    INVALID,
    "With several servers, all devices must use one IP version, and so must all hosts.",
    REFUSED,
)
def address_family(table: RankTable) -> Iterator[str]:
    of_hosts = [server.host_ip or "" for server in table.servers]
    for key, texts in (("device_ip", _device_addresses(table)), ("host_ip", of_hosts)):
        if len(table.hosts) > 1 and len({":" in text for text in texts if text}) > 1:
            yield f"{key} has both IPv4 and IPv6 addresses"


@RULES.add(
    DOUBTFUL,
    "With several servers, none should go by a loopback address.",
    "The table's generator probably did not find the host's real address.",
)
def loopback(table: RankTable) -> Iterator[str]:
    for name in [*table.hosts, *(server.host_ip or "" for server in table.servers)]:
        if (
            len(table.hosts) > 1
            and (address := address_of(name))
            and ip_address(address).is_loopback
        ):
            yield f"a server is {name}"


def _ports(table: RankTable) -> Iterator[tuple[Slot, str, Scalar]]:
    for slot in table.slots:
        for key in _PORT_KEYS:
            if (port := getattr(slot.written, key)) not in (None, ""):
                yield slot, key, port


@RULES.add(INVALID, "A port must lie between 1 and 65535.", REFUSED)
def ports(table: RankTable) -> Iterator[str]:
    for slot, key, port in _ports(table):
        if not PORT.parse(str(port)):
            yield f"{described(key, port)} for {place(slot)}"


@RULES.add(
    DOUBTFUL,
    "A port should be 1024 or higher, and each device of a server should have its own host_port.",
    "The port may be taken when HCCL comes to listen on it.",
)
def free_ports(table: RankTable) -> Iterator[str]:
    for slot, key, port in _ports(table):
        if whole_number(port) in range(1, 1024):
            yield f"{described(key, port)} for {place(slot)}"
    for host, slots in table.hosts.items():
        taken = (whole_number(slot.written.host_port) for slot in slots)
        yield from (f"{case} on {host}" for case in repeated("host_port", taken))


@RULES.add(
    INVALID,
    "Each super pod must have a super_pod_id of its own, and each server of server_list, and no "
    "other, must be in one pod.",
    REFUSED,
)
def super_pods(table: RankTable) -> Iterator[str]:
    if not (pods := _pods(table)):
        return
    if any(pod.super_pod_id in (None, "") for pod in pods):
        yield "a pod has no super_pod_id"
    yield from repeated("super_pod_id", (pod.super_pod_id for pod in pods))
    yield from repeated("pod member", (s.server_id for pod in pods for s in pod.server_list))
    members, servers = _pod_of_server(table), dict.fromkeys(s.server_id for s in table.servers)
    yield from (f"pod member {name} is no server" for name in members if name not in servers)
    yield from (f"server {name} is in no pod" for name in servers if name not in members)


@RULES.add(
    INVALID, "Each device in a super pod must have a super_device_id, unique in that pod.", REFUSED
)
def super_device_ids(table: RankTable) -> Iterator[str]:
    pod_of, ids_by_pod = _pod_of_server(table), dict[Scalar, list[int | None]]()
    for slot in table.slots:
        if slot.host in pod_of:
            written = slot.written.super_device_id
            ids_by_pod.setdefault(pod_of[slot.host], []).append(whole_number(written))
            if whole_number(written) is None:
                yield f"{described('super_device_id', written)} for {place(slot)}"
    for pod, ids in ids_by_pod.items():
        yield from (f"{case} in pod {pod}" for case in repeated("super_device_id", ids))


@RULES.add(
    DOUBTFUL,
    "The servers of a super pod should stand together in server_list.",
    "HCCL's guide rules out a mix.",
)
def pod_blocks(table: RankTable) -> Iterator[str]:
    pod_of = _pod_of_server(table)
    pods = split_up(pod_of.get(server.server_id) for server in table.servers)
    return (f"other servers stand between those of pod {pod}" for pod in pods)

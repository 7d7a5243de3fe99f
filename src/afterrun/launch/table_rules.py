"""The rules for a rank table's structure, ids and counts. Each yields the cases that break it.

A rule is an error if HCCL's parser enforces it on all hardware that takes the table's form.
"""

from collections.abc import Iterator

from afterrun.core.findings import counted, spans
from afterrun.launch.codes import DOUBTFUL_RANK_TABLE as DOUBTFUL
from afterrun.launch.codes import INVALID_RANK_TABLE as INVALID
from afterrun.launch.rank_table import RankTable
from afterrun.launch.rules import Rules
from afterrun.launch.table_cases import REFUSED, described, place, repeated, split_up
from afterrun.launch.table_schema import Scalar, whole_number

RULES = Rules[RankTable, str]()

_VERSIONS = {"servers": ("1.0", "1.2"), "ranks": ("2.0",), "lab": (None,), "cloud": (None,)}
_GROUP_FORMS = ("lab", "cloud")  # only the first Ascend 910 takes these


@RULES.add(INVALID, "The file's name must end in .json.", REFUSED)
def file_name(table: RankTable) -> Iterator[str]:
    if table.path.suffix.lower() != ".json":
        yield f"it is called {table.path.name}"


@RULES.add(
    INVALID,
    'status must be "completed"; version 2.0 may leave it out.',
    "HCCL waits 30 minutes for that, which looks like a hang.",
)
def status(table: RankTable) -> Iterator[str]:
    found = table.document.status
    if found != "completed" and (found is not None or table.form != "ranks"):
        yield described("status", found)


@RULES.add(
    INVALID,
    'version must be "1.0" or "1.2" with server_list, "2.0" with rank_list, and absent with '
    "group_list.",
    REFUSED,
)
def version(table: RankTable) -> Iterator[str]:
    if table.form in _VERSIONS and table.document.version not in _VERSIONS[table.form]:
        yield described("version", table.document.version)


@RULES.add(
    INVALID,
    'Ids, counts and ports must be JSON strings, such as "0", but numbers in version 2.0.',
    REFUSED,
)
def id_types(table: RankTable) -> Iterator[str]:
    wanted = int if table.form == "ranks" else str
    wrong = {
        key: value
        for key, value in reversed(list(_scalars(table)))
        if value is not None and type(value) is not wanted
    }
    return (described(key, wrong[key]) for key in sorted(wrong))


def _scalars(table: RankTable) -> Iterator[tuple[str, Scalar]]:
    document = table.document
    owners: list[tuple[object, str]] = [(document, "server_count group_count rank_count")]
    owners += [(server, "server_id") for server in table.servers]
    owners += [(pod, "super_pod_id") for pod in document.super_pod_list]
    for group in table.groups:
        owners.append((group, "device_num device_count server_num instance_count"))
        owners += [(instance, "server_id rank_id") for instance in group.instance_list]
    keys = "rank_id device_id super_device_id device_port host_port backup_device_port"
    keys = "rank_id device_id local_id" if table.form == "ranks" else keys
    owners += [(slot.written, keys) for slot in table.slots]
    return ((key, getattr(owner, key)) for owner, keys in owners for key in keys.split())


@RULES.add(INVALID, "Each count must equal the number of what it counts.", REFUSED)
def counts(table: RankTable) -> Iterator[str]:
    document = table.document
    claims: list[tuple[str, Scalar, int]] = []
    if table.form == "ranks":
        claims.append(("rank_count", document.rank_count, len(table.slots)))
    elif table.form in _GROUP_FORMS:
        claims.append(("group_count", document.group_count, len(table.groups)))
    elif table.form == "servers" and document.server_count is not None:
        claims.append(("server_count", document.server_count, len(table.servers)))
    for group in table.groups:
        instances = group.instance_list
        key = "device_num" if table.form == "lab" else "device_count"
        claims.append((key, getattr(group, key), sum(len(each.devices) for each in instances)))
        claims.append(("instance_count", group.instance_count, len(instances)))
        if table.form == "lab":
            claims.append(("server_num", group.server_num, len({i.server_id for i in instances})))
    for key, claimed, found in claims:
        if whole_number(claimed) != found:
            yield f"{described(key, claimed)} for {found:,} listed"


@RULES.add(DOUBTFUL, "Version 1.0 should give server_count.", "Older releases of HCCL need it.")
def server_count_given(table: RankTable) -> Iterator[str]:
    if table.servers and table.document.version == "1.0" and table.document.server_count is None:
        yield described("server_count", None)


@RULES.add(INVALID, "The table and each of its servers must list a device.", REFUSED)
def devices_listed(table: RankTable) -> Iterator[str]:
    if table.form != "none" and not table.slots:
        yield "it lists no device"
        return
    empty = [server.server_id for server in table.servers if not server.device]
    empty += [i.server_id for group in table.groups for i in group.instance_list if not i.devices]
    yield from (f"server {server_id} has no device" for server_id in empty)


@RULES.add(INVALID, "Each server must have a server_id of its own.", REFUSED)
def server_ids(table: RankTable) -> Iterator[str]:
    if table.form != "ranks" and (nameless := sum(slot.host is None for slot in table.slots)):
        yield f"there is no server_id for {counted(nameless, 'device')}"
    yield from repeated("server_id", (server.server_id for server in table.servers))


@RULES.add(DOUBTFUL, "A server_id should have at most 64 characters.", "HCCL may refuse it.")
def server_id_length(table: RankTable) -> Iterator[str]:
    return (described("server_id", host) for host in table.hosts if len(host) > 64)


@RULES.add(INVALID, "The rank ids must run from 0 with no gap or repeat, in any order.", REFUSED)
def rank_ids(table: RankTable) -> Iterator[str]:
    for slot in table.slots:
        if slot.rank is None:
            yield f"{place(slot)} has no rank_id that is a whole number"
    ranks = [slot.rank for slot in table.slots if slot.rank is not None]
    yield from repeated("rank", ranks)
    if missing := set(range(len(table.slots))).difference(ranks):
        yield f"no device has rank {spans(missing)}"


@RULES.add(
    DOUBTFUL, "The ranks of a server should be consecutive.", "HCCL's guide rules out a mix."
)
def rank_blocks(table: RankTable) -> Iterator[str]:
    hosts = split_up(placement.host for placement in table.placements)
    return (f"other servers' ranks lie between those of {host}" for host in hosts)


@RULES.add(
    DOUBTFUL,
    "The cloud form, which has no rank ids, should list its servers sorted as text.",
    "Ranks are taken to follow the sorted order, which is not confirmed on hardware.",
)
def cloud_order(table: RankTable) -> Iterator[str]:
    if table.is_order_assumed:
        yield "its servers are not sorted by server_id"


@RULES.add(
    INVALID,
    "A device_id must be a whole number, used once on its server: at most 7 in the group forms, "
    "and 64 in version 2.0.",
    REFUSED,
)
def device_ids(table: RankTable) -> Iterator[str]:
    highest = {"lab": 7, "cloud": 7, "ranks": 64}.get(table.form)
    for slot in table.slots:
        if slot.device is None or (highest and slot.device > highest):
            yield f"{described('device_id', slot.written.device_id)} for {place(slot)}"
    # Servers that share a name are a fault of their own, and do not share their devices.
    servers = [(s.server_id, [whole_number(d.device_id) for d in s.device]) for s in table.servers]
    hosts = ((host, [slot.device for slot in slots]) for host, slots in table.hosts.items())
    for host, devices in servers or hosts:
        yield from (f"{case} on {host}" for case in repeated("device", devices))


@RULES.add(
    DOUBTFUL,
    "A device_id should be at most 15.",
    "HCCL refuses an id that the machine does not have; a rank id may have been put there.",
)
def device_id_range(table: RankTable) -> Iterator[str]:
    if table.form == "servers":
        yield from (f"it has {place(slot)}" for slot in table.slots if (slot.device or 0) > 15)


@RULES.add(
    DOUBTFUL,
    "All servers should have the same number of devices.",
    "Only A2 and A3 machines allow a difference.",
)
def equal_servers(table: RankTable) -> Iterator[str]:
    sizes = {len(server.device) for server in table.servers} - {0}
    if len(sizes) > 1:
        yield f"its servers have {spans(sizes)} devices"


@RULES.add(
    INVALID,
    "In the group forms, names of groups and pods must be unique, and all servers must have the "
    "same number of devices.",
    REFUSED,
)
def groups(table: RankTable) -> Iterator[str]:
    yield from repeated("group_name", (group.group_name for group in table.groups))
    yield from repeated("pod_name", (i.pod_name for g in table.groups for i in g.instance_list))
    sizes = {len(slots) for slots in table.hosts.values()}
    if table.form in _GROUP_FORMS and len(sizes) > 1:
        yield f"its servers have {spans(sizes)} devices"


@RULES.add(
    INVALID,
    "The lab form must have one device in each instance, 1, 2, 4, 8 or 16 on each server, and "
    'para_plane_nic_location "device".',
    REFUSED,
)
def lab_form(table: RankTable) -> Iterator[str]:
    if table.form != "lab":
        return
    if table.document.para_plane_nic_location != "device":
        yield described("para_plane_nic_location", table.document.para_plane_nic_location)
    for group in table.groups:
        for instance in group.instance_list:
            if len(instance.devices) > 1:
                yield f"the instance of rank {instance.rank_id} has {len(instance.devices)} devices"
    for host, slots in table.hosts.items():
        if len(slots) not in (1, 2, 4, 8, 16):
            yield f"{host} has {len(slots)} devices"


@RULES.add(
    INVALID,
    "Version 2.0 must have at most 65,536 ranks, each with a local_id up to 64 and up to 8 levels "
    "whose net_layer rises from 0.",
    REFUSED,
)
def rank_levels(table: RankTable) -> Iterator[str]:
    ranks = table.document.rank_list or () if table.form == "ranks" else ()
    if len(ranks) > 65536:
        yield f"it has {len(ranks):,} ranks"
    for rank in ranks:
        if whole_number(rank.local_id) not in range(65):
            yield f"{described('local_id', rank.local_id)} for rank {rank.rank_id}"
        layers = [whole_number(level.net_layer) for level in rank.level_list]
        if layers[:1] != [0] or layers != [layer for layer in range(8) if layer in layers]:
            yield f"rank {rank.rank_id} has the layers {layers[:9]}"

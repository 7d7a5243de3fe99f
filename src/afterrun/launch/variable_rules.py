"""The rules between variables, and between variables and the rank table.

Each yields the variable at fault and the evidence.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from afterrun.core.findings import counted, some, spans
from afterrun.launch.codes import DOUBTFUL_VARIABLE as DOUBTFUL
from afterrun.launch.codes import INVALID_VARIABLE as INVALID
from afterrun.launch.codes import LAUNCH_NOTE as NOTE
from afterrun.launch.rank_table import Placement, without_copies
from afterrun.launch.rules import Rules
from afterrun.launch.settings import Settings
from afterrun.launch.table_cases import place
from afterrun.launch.variables import CONSEQUENCES, VARIABLES

Breaches = Iterator[tuple[str, str]]

RULES = Rules[Settings, tuple[str, str]]()

_TABLE = "RANK_TABLE_FILE"
_CM = ("CM_CHIEF_IP", "CM_CHIEF_PORT", "CM_CHIEF_DEVICE", "CM_WORKER_IP", "CM_WORKER_SIZE")
_MPI = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")
_SDK_STOPS, _HCCL_STOPS = CONSEQUENCES["Rec SDK"], "HCCL cannot start."


def _breach(settings: Settings, name: str, context: str = "") -> tuple[str, str]:
    return name, settings.stated(name) + (f", and {context}" if context else "")


def _is_cm_mode(settings: Settings) -> bool:
    return settings.lacks_table_file and any(map(settings.is_set, _CM))


def _own_placement(settings: Settings) -> Placement | None:
    rank = settings.number(settings.rank_variable)
    placements = settings.table.placements if settings.table and rank is not None else ()
    return next((placement for placement in placements if placement.rank == rank), None)


@RULES.add(
    INVALID,
    "RANK_TABLE_FILE must name a .json file, and in the current environment one that exists.",
    _HCCL_STOPS,
)
def table_file(settings: Settings) -> Breaches:
    if not (path := settings.valid.get(_TABLE)):
        return
    if settings.environment.kind == "current" and not os.path.isfile(path):
        yield _breach(settings, _TABLE, "there is no such file")
    elif not path.endswith(".json"):
        yield _breach(settings, _TABLE)


@RULES.add(
    DOUBTFUL,
    "In the current environment, RANK_TABLE_FILE should name the table that is checked.",
    "A launch from here would use another.",
)
def same_table(settings: Settings) -> Breaches:
    path, table = settings.valid.get(_TABLE, ""), settings.table
    is_here = settings.environment.kind == "current" and os.path.isfile(path)
    if table and is_here and len(without_copies([table.path, Path(path)])) > 1:
        yield _breach(settings, _TABLE, f"that file differs from {table.path}")


@RULES.add(
    INVALID,
    "Rec SDK needs either RANK_TABLE_FILE or the five CM variables.",
    "Its import passes, and init then fails with a TypeError.",
)
def launch_mode(settings: Settings) -> Breaches:
    lacks_cm = all(map(settings.environment.lacks, _CM))
    if settings.uses_rec_sdk and settings.lacks_table_file and lacks_cm:
        yield _breach(settings, _TABLE, "no CM variable is set")


@RULES.add(INVALID, f"Without a rank table, all of {', '.join(_CM)} must be set.", _HCCL_STOPS)
def cm_complete(settings: Settings) -> Breaches:
    if _is_cm_mode(settings):
        yield from (_breach(settings, name) for name in _CM if settings.environment.lacks(name))


@RULES.add(
    INVALID,
    "Without a rank table CM_WORKER_SIZE must be at least 1, and with Rec SDK at most 512.",
    "The job stops as it starts.",
)
def cm_size(settings: Settings) -> Breaches:
    size = settings.number("CM_WORKER_SIZE")
    if (size == 0 and _is_cm_mode(settings)) or (settings.uses_rec_sdk and (size or 0) > 512):
        yield _breach(settings, "CM_WORKER_SIZE")


@RULES.add(INVALID, "CM_CHIEF_DEVICE must be below the number of devices on the host.", _HCCL_STOPS)
def chief_device(settings: Settings) -> Breaches:
    chief = settings.number("CM_CHIEF_DEVICE")
    # Without the list of devices, only Rec SDK's highest logical id gives a bound.
    count = len(settings.visible_devices) or (16 if settings.uses_rec_sdk else None)
    if _is_cm_mode(settings) and chief and count and chief >= count:
        yield _breach(settings, "CM_CHIEF_DEVICE", f"the host has at most {count}")


@RULES.add(
    DOUBTFUL,
    "CM variables should not be combined with RANK_TABLE_FILE, RANK_ID or RANK_SIZE.",
    "HCCL's guide rules that out; Rec SDK takes the table and ignores the CM variables.",
)
def one_mode(settings: Settings) -> Breaches:
    # Spelling out a default selects nothing.
    values = settings.environment.values
    chosen = [n for n in _CM if settings.is_set(n) and values.get(n, "") != VARIABLES[n].default]
    for name in (_TABLE, "RANK_ID", "RANK_SIZE"):
        if chosen and settings.is_set(name):
            yield _breach(settings, name, settings.stated(chosen[0]))


@RULES.add(
    INVALID,
    "A rank must be below the job's size, and a host's processes no more than the job's.",
    "The job stops as it starts.",
)
def within_size(settings: Settings) -> Breaches:
    bounds = [(_MPI[0], _MPI[1], 1), (_MPI[2], _MPI[1], 0)]
    # With a table, RANK_ID counts in the table, of which the job may use a part.
    bounds += [] if settings.table else [("RANK_ID", "RANK_SIZE", 1)]
    for name, size_name, margin in bounds:
        number, size = settings.number(name), settings.number(size_name)
        if number is not None and size and number + margin > size:
            yield _breach(settings, name, settings.stated(size_name))


@RULES.add(
    INVALID,
    "The process's rank must be a whole number, and in the rank table if there is one. The cloud "
    "form takes a pod's name as well.",
    _HCCL_STOPS,
)
def rank_in_table(settings: Settings) -> Breaches:
    name, table = settings.rank_variable, settings.table
    if name not in settings.valid:
        return
    if settings.number(name) is None:
        pods = {i.pod_name for g in table.groups for i in g.instance_list} if table else set()
        # A table that is not at hand may be of the cloud form.
        is_table_unseen = not table and settings.is_set(_TABLE)
        if settings.valid[name] not in pods and not (is_table_unseen and settings.valid[name]):
            yield _breach(settings, name)
    elif table and table.placements and not _own_placement(settings):
        ranks = spans(placement.rank for placement in table.placements)
        yield _breach(settings, name, f"{table.path} has the ranks {ranks}")


@RULES.add(
    INVALID,
    "DEVICE_ID must be the device that the rank table gives the rank, or that device's number "
    "among those that the process sees.",
    _HCCL_STOPS,
)
def device_of_rank(settings: Settings) -> Breaches:
    device, own, table = settings.number("DEVICE_ID"), _own_placement(settings), settings.table
    if device is None or settings.uses_rec_sdk or not table or not own or own.device is None:
        return
    of_host = sorted(slot.device or 0 for slot in table.hosts.get(own.host or "", ()))
    seen = settings.visible_devices or of_host
    if own.device not in (device, *seen[device : device + 1]):
        context = f"{table.path} puts rank {own.rank} on device {own.device}"
        yield _breach(settings, "DEVICE_ID", context)


@RULES.add(
    DOUBTFUL,
    "The rank table's devices should be among ASCEND_VISIBLE_DEVICES.",
    "The table needs physical ids, also in a container; with logical ones HCCL cannot start.",
)
def devices_visible(settings: Settings) -> Breaches:
    table, visible, own = settings.table, settings.visible_devices, _own_placement(settings)
    if not table or not visible:
        return
    # Without the rank we do not know which host this is, so it is enough that one fits.
    needs = [{own.device}] if own else [{s.device for s in slots} for slots in table.hosts.values()]
    if needs and not any(devices <= {*visible, None} for devices in needs):
        listed = spans(device for device in needs[0] if device is not None)
        yield _breach(settings, "ASCEND_VISIBLE_DEVICES", f"{table.path} needs {listed}")


@RULES.add(
    DOUBTFUL,
    "RANK_SIZE and MPI's size should equal the number of ranks in the table, or CM_WORKER_SIZE.",
    "Unless a part of the table is used on purpose, ranks wait for peers that never start.",
)
def job_size(settings: Settings) -> Breaches:
    if _is_cm_mode(settings):
        size, context = settings.number("CM_WORKER_SIZE"), settings.stated("CM_WORKER_SIZE")
    elif settings.table:
        size = len(settings.table.slots)
        context = f"{settings.table.path} has {counted(size, 'rank')}"
    else:
        return
    for name in ("RANK_SIZE", _MPI[1]):
        if size and settings.number(name) not in (None, size):
            yield _breach(settings, name, context)


@RULES.add(
    INVALID,
    "Rec SDK needs a table with server_list or rank_list, of at most 65,536 ranks and 16 devices "
    "a host.",
    _SDK_STOPS,
)
def table_for_rec_sdk(settings: Settings) -> Breaches:
    if not (settings.uses_rec_sdk and settings.is_set(_TABLE) and (table := settings.table)):
        return
    most = max(map(len, table.hosts.values()), default=0)
    if table.groups:
        yield _breach(settings, _TABLE, f"{table.path} has a group_list")
    elif len(table.slots) > 65536 or most > 16:
        context = f"{table.path} has {len(table.slots):,} ranks, up to {most:,} on a host"
        yield _breach(settings, _TABLE, context)


@RULES.add(
    INVALID,
    "With Rec SDK, every host must give its ranks the same devices in the same order.",
    "Each process picks its device from the first host's entries, and HCCL then refuses it.",
)
def device_order(settings: Settings) -> Breaches:
    if not (settings.uses_rec_sdk and settings.is_set(_TABLE) and settings.table):
        return
    orders: dict[str, list[int | None]] = {}
    for placement in settings.table.placements:
        if placement.host is not None:
            orders.setdefault(placement.host, []).append(placement.device)
    first = next(iter(orders), "")
    if others := [host for host, order in orders.items() if order != orders[first]]:
        yield _breach(settings, _TABLE, f"the devices of {some(others, 3)} are not as on {first}")


@RULES.add(
    INVALID,
    "Of HCCL_INTRA_PCIE_ENABLE and HCCL_INTRA_ROCE_ENABLE, both must not be 1, and one must not "
    "be 0 while the other is unset.",
    "HCCL does not support that.",
)
def intra_host_link(settings: Settings) -> Breaches:
    pcie, roce = "HCCL_INTRA_PCIE_ENABLE", "HCCL_INTRA_ROCE_ENABLE"
    if settings.number(pcie) == settings.number(roce) == 1:
        yield _breach(settings, roce, settings.stated(pcie))
    for name, other in ((pcie, roce), (roce, pcie)):
        if settings.number(name) == 0 and settings.environment.lacks(other):
            yield _breach(settings, name, settings.stated(other))


@RULES.add(INVALID, "RoCE within a host needs a device_ip for each device.", _HCCL_STOPS)
def roce_addresses(settings: Settings) -> Breaches:
    name, table = "HCCL_INTRA_ROCE_ENABLE", settings.table
    slots = table.slots if table and table.hosts and settings.number(name) == 1 else ()
    if bare := [place(slot) for slot in slots if not slot.written.device_ip]:
        yield _breach(settings, name, f"the rank table has no address for {some(bare, 3)}")


@RULES.add(
    INVALID,
    "On the first Ascend 910, which a table with group_list implies, HCCL_EXEC_TIMEOUT must lie "
    "between 1 and 17340.",
    CONSEQUENCES["HCCL"],
)
def exec_timeout(settings: Settings) -> Breaches:
    timeout_s = settings.number("HCCL_EXEC_TIMEOUT")
    is_first_910 = settings.table and settings.table.groups
    if is_first_910 and timeout_s is not None and not 1 <= timeout_s <= 17340:
        yield _breach(settings, "HCCL_EXEC_TIMEOUT")


@RULES.add(
    NOTE,
    "Rec SDK needs ASCEND_VISIBLE_DEVICES by the time it starts.",
    "A launcher or container may still set it.",
)
def set_by_launcher(settings: Settings) -> Breaches:
    if settings.uses_rec_sdk and settings.environment.lacks("ASCEND_VISIBLE_DEVICES"):
        yield _breach(settings, "ASCEND_VISIBLE_DEVICES")


@RULES.add(
    NOTE,
    "With several hosts, HCCL_CONNECT_TIMEOUT is usually raised from its 120 s.",
    "A host that starts later than that ends the job with error EI0006.",
)
def connect_timeout(settings: Settings) -> Breaches:
    has_hosts = settings.table and len(settings.table.hosts) > 1
    if has_hosts and settings.is_set(_TABLE) and settings.environment.lacks("HCCL_CONNECT_TIMEOUT"):
        yield _breach(settings, "HCCL_CONNECT_TIMEOUT")


@RULES.add(
    NOTE,
    "HCCL_BUFFSIZE is usually at least its default of 200.",
    "A buffer too small for the model shows as an address range error.",
)
def small_buffer(settings: Settings) -> Breaches:
    if settings.number("HCCL_BUFFSIZE") in range(200):
        yield _breach(settings, "HCCL_BUFFSIZE")

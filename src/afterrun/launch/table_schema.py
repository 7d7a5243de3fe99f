"""The keys of a rank table that we read, in all of its forms. Other keys are allowed.

Every key is optional and every id may have any scalar type, so that a faulty table still loads
and the rules can name all of its faults at once.
"""

from msgspec import Struct

Scalar = str | int | float | bool | None


class Device(Struct, frozen=True):
    device_id: Scalar = None
    rank_id: Scalar = None
    device_ip: str | None = None
    device_port: Scalar = None
    host_port: Scalar = None
    super_device_id: Scalar = None
    backup_device_ip: str | None = None
    backup_device_port: Scalar = None


class Server(Struct, frozen=True):
    server_id: Scalar = None
    host_ip: str | None = None
    device: tuple[Device, ...] = ()


class SuperPod(Struct, frozen=True):
    super_pod_id: Scalar = None
    server_list: tuple[Server, ...] = ()


class Instance(Struct, frozen=True):
    server_id: Scalar = None
    rank_id: Scalar = None
    pod_name: Scalar = None
    devices: tuple[Device, ...] = ()


class Group(Struct, frozen=True):
    group_name: Scalar = None
    device_num: Scalar = None
    device_count: Scalar = None
    server_num: Scalar = None
    instance_count: Scalar = None
    instance_list: tuple[Instance, ...] = ()


class Level(Struct, frozen=True):
    net_layer: Scalar = None


class Rank(Device, frozen=True):
    local_id: Scalar = None
    level_list: tuple[Level, ...] = ()


class Document(Struct, frozen=True):
    version: Scalar = None
    status: Scalar = None
    # Versions 1.0 and 1.2
    server_count: Scalar = None
    server_list: tuple[Server, ...] | None = None
    super_pod_list: tuple[SuperPod, ...] = ()
    # The group forms
    deploy_mode: Scalar = None
    para_plane_nic_location: Scalar = None
    group_count: Scalar = None
    group_list: tuple[Group, ...] | None = None
    # Version 2.0
    rank_count: Scalar = None
    rank_list: tuple[Rank, ...] | None = None


def whole_number(value: Scalar) -> int | None:
    """An id or a count, written as a number or as digits; `None` for anything else."""
    text = str(value).strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 18 else None

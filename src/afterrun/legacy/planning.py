"""Deciding which file becomes which. No id is guessed, and no gap filled from another device."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from afterrun.core.codes import AMBIGUOUS_INPUT
from afterrun.core.errors import AfterrunError, UnreadableFileError, reading
from afterrun.core.findings import Finding, counted, some, spans
from afterrun.core.scope import Scope
from afterrun.launch.rank_table import RankTable, read_rank_table
from afterrun.legacy.codes import MISSING_DEVICE, MISSING_HOST, NOT_CONVERTED, RANKS_ASSUMED
from afterrun.legacy.hosts import Host, read_hosts
from afterrun.legacy.inputs import CLUSTER, PROFILER, LegacyInputs
from afterrun.legacy.names import SHARED_STEP_POINTS, STEP_POINTS, STEP_TRACE, Name, parse_name

_UNKNOWN = "the name is not one that MindSpore's profiler is known to write"
_FOLDER = "folders hold raw data, which nothing reads by rank"
_STRAY = f"only files in {CLUSTER}/<alias>/{PROFILER} belong to a host's devices"
_NO_HOST = "no host of the rank table has that alias"
_NO_DEVICE = "the rank table has no such device on that host"


class Copy(NamedTuple):
    """`source` is a path and `target` a name. Both are text: there are tens of thousands."""

    source: str
    target: str
    host: str
    device: int
    rank: int


@dataclass(frozen=True)
class Plan:
    """`left_out` has the paths that are not copied, by reason."""

    root: Path
    rank_table: Path
    rank_count: int
    copies: list[Copy] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def plan(inputs: LegacyInputs) -> Plan:
    """What `convert` will do. Writes nothing; raises `AfterrunError` if it cannot be done."""
    cluster = inputs.root / CLUSTER
    _require_profile(inputs)
    table = _rank_table(inputs)
    hosts = read_hosts(table, _mapping(inputs))
    result = Plan(inputs.root, table.path, len(table.slots))
    result.findings.extend(error.finding() for error in inputs.refused)
    aliases = inputs.folders[cluster].subfolders
    _leave_out(result, _STRAY, cluster, inputs.folders[cluster].files)
    _leave_out(result, _NO_HOST, cluster, sorted({*aliases} - {host.alias for host in hosts}))
    # An alias becomes part of a path only if it is a name in the listing.
    present = {host.alias for host in hosts}.intersection(aliases)
    absent = [h for h in hosts if not (h.alias in present and _plan_host(inputs, h, result))]
    result.findings.extend([*_gaps(result, hosts, absent), *_doubts(inputs, table, result)])
    if not result.copies:
        causes = " ".join(finding.message for finding in result.findings[:3])
        raise AfterrunError(f"{cluster} has no file to convert. {causes}")
    return result


def _require_profile(inputs: LegacyInputs) -> None:
    cluster = inputs.scope.require(inputs.root / CLUSTER)
    if not inputs.is_root_certain:
        raise AfterrunError(
            f"Several legacy profiles were found: {some([inputs.root, *inputs.other_roots])}. "
            "Name one with --src_dir, or under [inputs] in afterrun.toml."
        )
    if cluster not in inputs.folders:
        absent = AfterrunError(f"{inputs.root} has no folder {CLUSTER}. Check the path.")
        raise next(iter(inputs.refused), absent)


def _rank_table(inputs: LegacyInputs) -> RankTable:
    if inputs.rank_table:
        return read_rank_table(inputs.scope.file(inputs.rank_table))
    found = f"several were found: {some(inputs.other_tables)}" if inputs.other_tables else ""
    raise AfterrunError(
        f"Converting {inputs.root} takes the job's rank table, and {found or 'none was found'}. "
        "Name it with --rank-table, or under [inputs] in afterrun.toml."
    )


def _mapping(inputs: LegacyInputs) -> Path:
    if not os.path.lexists(inputs.mapping):
        advice = f"Write it, with a line for each host: its server_id and its folder in {CLUSTER}."
        raise UnreadableFileError(inputs.mapping, "there is no such file", advice)
    return inputs.scope.file(inputs.mapping)


def _leave_out(result: Plan, reason: str, folder: Path, names: Sequence[str]) -> None:
    if names:
        result.left_out.setdefault(reason, []).extend(f"{folder}/{name}" for name in names)


def _plan_host(inputs: LegacyInputs, host: Host, result: Plan) -> bool:
    """Add one host's files to the plan. False if it has no folder that may be read."""
    home = inputs.root / CLUSTER / host.alias
    path = home / PROFILER
    if around := inputs.folders.get(home):
        strays = [name for name in (*around.files, *around.subfolders) if name != PROFILER]
        _leave_out(result, _STRAY, home, strays)
    if not (folder := inputs.folders.get(path)):
        return False
    try:
        outside = _links_out_of(home, path)
    except UnreadableFileError as error:
        result.findings.append(error.finding())
        return False
    _leave_out(result, _FOLDER, path, folder.subfolders)
    names: dict[str, Name] = {}
    for file in folder.files:
        if (name := parse_name(file)) is None and file != SHARED_STEP_POINTS:
            _leave_out(result, _UNKNOWN, path, [file])
        elif file in outside:
            result.findings.append(_leads_outside(path / file).finding())
        elif name:
            names[file] = name
    copies = _copies(path, names, host, result)
    if SHARED_STEP_POINTS in folder.files and SHARED_STEP_POINTS not in outside:
        for device, rank in {copy.device: copy.rank for copy in copies.values()}.items():
            shared = f"{path}/{SHARED_STEP_POINTS}", STEP_POINTS.format(rank)
            copies.setdefault(shared[1], Copy(*shared, host.name, device, rank))
    result.copies.extend(copies.values())
    return True


def _links_out_of(home: Path, profiler: Path) -> set[str]:
    """The entries of `profiler` that lead out of the host's folder, which is itself no link."""
    own = Scope((home.parent.resolve() / home.name,))
    if not own.allows(profiler):
        raise _leads_outside(profiler)
    with reading(profiler), os.scandir(profiler) as entries:
        return {e.name for e in entries if e.is_symlink() and not own.allows(Path(e.path))}


def _leads_outside(path: Path) -> UnreadableFileError:
    advice = "Replace the link with a copy of the host's own data."
    return UnreadableFileError(path, "it leads outside the host's folder", advice)


def _copies(path: Path, names: Mapping[str, Name], host: Host, result: Plan) -> dict[str, Copy]:
    """The copies of one host's files, by target."""
    places, folder = _places(path, names, host, result), str(path)
    copies: dict[str, Copy] = {}
    for file, (before, number, after, _) in names.items():
        if number not in places:
            _leave_out(result, _NO_DEVICE, path, [file])
            continue
        device, rank = places[number]
        copy = Copy(f"{folder}/{file}", f"{before}{rank}{after}", host.name, device, rank)
        if (rival := copies.setdefault(copy.target, copy)) is not copy:
            raise AfterrunError(
                f"Both {rival.source} and {copy.source} would become {copy.target}. "
                "Remove the one that does not belong to this run."
            )
    return copies


def _places(
    path: Path, names: Mapping[str, Name], host: Host, result: Plan
) -> dict[int, tuple[int, int]]:
    """The device and rank that each id in this host's file names stands for.

    It is the device id, but the rank already on GPUs with NCCL and from MindSpore 1.5 on.
    """
    as_devices = {device: (device, rank) for device, rank in host.rank_of_device.items()}
    as_ranks = {rank: (device, rank) for device, rank in host.rank_of_device.items()}
    families = {name.family for name in names.values()}
    ids = {name.number for name in names.values()}
    fit_devices, fit_ranks = ids <= as_devices.keys(), ids <= as_ranks.keys()
    if "gpu" in families and "ascend" not in families:
        return as_devices if fit_devices and not fit_ranks else as_ranks
    if "newer" in families and fit_ranks:
        if not fit_devices:
            return as_ranks
        if any(as_devices[number] != as_ranks[number] for number in ids):
            message = (
                f"The ids in the names in {path} were taken for devices, but some files there are "
                "from MindSpore 1.5 or later, which puts the rank in every name."
            )
            result.findings.append(RANKS_ASSUMED(message, path=str(path)))
    return as_devices


def _gaps(result: Plan, hosts: list[Host], absent: list[Host]) -> Iterator[Finding]:
    lost = {rank for host in absent for rank in host.rank_of_device.values()}
    if absent:
        cases = [f"{host.name} ({CLUSTER}/{host.alias}/{PROFILER})" for host in absent]
        message = f"There is no folder to convert for {some(cases, 3)}. Ranks left out: "
        names = [host.name for host in absent]
        yield MISSING_HOST(f"{message}{spans(lost)}.", hosts=names, ranks=sorted(lost))
    targets = {copy.target for copy in result.copies}
    untraced = {
        rank: f"device {device} of {host.name}"
        for host in hosts
        for device, rank in host.rank_of_device.items()
        if rank not in lost and STEP_TRACE.format(rank) not in targets
    }
    if untraced:
        devices = some(list(untraced.values()), 3)
        message = f"There is no step trace for {devices}. Ranks without one: {spans(untraced)}."
        yield MISSING_DEVICE(message, ranks=sorted(untraced))
    for reason, paths in result.left_out.items():
        shown = [path.removeprefix(f"{result.root}/") for path in paths]
        message = f"Left out {counted(len(paths), 'item')}, as {reason}: {some(shown)}."
        yield NOT_CONVERTED(message, paths=paths[:100])


def _doubts(inputs: LegacyInputs, table: RankTable, result: Plan) -> Iterator[Finding]:
    if table.is_order_assumed:
        message = (
            f"{table.path} has no rank ids, and its servers are not sorted. Ranks were counted "
            "through the servers in sorted order, as HCCL is thought to do."
        )
        yield RANKS_ASSUMED(message, path=str(table.path))
    if inputs.other_roots:
        message = f"Only {result.root} is converted, and not {some(inputs.other_roots)} within it."
        advice = "Convert each of the others by itself."
        yield AMBIGUOUS_INPUT(message, advice=advice, paths=list(map(str, inputs.other_roots)))

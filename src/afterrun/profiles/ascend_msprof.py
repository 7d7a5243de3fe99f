"""Captures of the `msprof` command: `PROF_*` folders, as text or as databases."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import Struct, field

from afterrun.core.errors import UnreadableFileError
from afterrun.core.text import read_json
from afterrun.core.tree import Tree
from afterrun.profiles.ascend_framework import DEVICE_INFO, is_capture
from afterrun.profiles.ascend_names import time_in_name
from afterrun.profiles.ascend_results import Results, read_results
from afterrun.profiles.codes import INCOMPLETE_CAPTURE
from afterrun.profiles.model import (
    Capture,
    Form,
    Format,
    RankFacts,
    Source,
    StepTime,
    step_from_totals,
)
from afterrun.profiles.shard import RankWriter
from afterrun.profiles.trace_events import stream_events

_END_INFO = re.compile(r"end_info\.\d+")
_TASK_DB = re.compile(r"msprof_(\d+)\.db")
_TIMELINE = re.compile(r"msprof_(?:slice_\d+_)?(\d{14,})\.json")
_ANALYSED = re.compile(r"communication(_matrix)?\.json|communication_analyzer\.db")
_TOTALS = ("Computing", "Communication", "Communication(Not Overlapped)", "Free")


class _Info(Struct):
    rank_id: int | str = -1
    hostname: str | None = None
    host_uid: str | int | None = field(default=None, name="hostUid")


class _EndInfo(Struct):
    ended_at_us: str | int = field(default="", name="collectionTimeEnd")


class _Event(Struct, gc=False):
    name: object = ""
    dur: float | str | None = None


def _find(tree: Tree) -> Iterator[Source]:
    for folder in tree.folders.values():
        if not any(name.startswith("device_") for name in folder.subfolders):
            continue
        inside = [tree.listing(folder.path / name) for name in folder.subfolders]
        files = [
            each.path / name
            for each in (folder, *inside)
            for name in each.files
            if any(
                it.fullmatch(name)
                for it in (DEVICE_INFO, _END_INFO, _TASK_DB, _TIMELINE, _ANALYSED)
            )
        ]
        # A framework's capture holds a PROF_* folder of its own raw data.
        parent = tree.folders.get(folder.path.parent)
        if any(DEVICE_INFO.fullmatch(path.name) for path in files) and not (
            parent and is_capture(parent)
        ):
            yield Source("msprof", folder.path, tuple(files))


def _newest(source: Source, pattern: re.Pattern[str]) -> list[Path]:
    """The files of the last export. A long timeline is cut into slices that share one time."""
    paths = source.matching(pattern)
    paths = [path for path in paths if "slice" not in path.name] or paths
    times = {path: time_in_name(path.name) or 0.0 for path in paths}
    return [path for path in paths if times[path] == max(times.values())]


def _results(source: Source) -> Results:
    return Results(
        analysis_db=source.file("communication_analyzer.db"),
        task_db=next(iter(_newest(source, _TASK_DB)), None),
        ops_json=source.file("communication.json"),
        matrix_json=source.file("communication_matrix.json"),
        is_flat=True,
    )


def _describe(source: Source) -> Capture:
    files = _results(source)
    has_text = files.ops_json or files.matrix_json or source.matching(_TIMELINE)
    form: Form = "db" if files.task_db or files.analysis_db else "text" if has_text else "unparsed"
    info_path = source.matching(DEVICE_INFO)[0]
    device = int(info_path.suffix[1:])
    capture = Capture(source, None, form, time_in_name(source.path.name), device=device)
    for path in source.matching(_END_INFO)[:1]:
        with suppress(UnreadableFileError):
            if re.fullmatch(r"\d{16}", text := str(read_json(path, _EndInfo).ended_at_us)):
                capture = replace(capture, ended_at_s=int(text) / 1e6)
    try:
        info = read_json(info_path, _Info)
    except UnreadableFileError as error:
        return replace(capture, damage=error.finding())
    rank = int(info.rank_id) if re.fullmatch(r"\d{1,9}", str(info.rank_id)) else None
    host_uid = None if info.host_uid is None else str(info.host_uid)
    return replace(capture, rank=rank, host=info.hostname, host_uid=host_uid)


def _read(capture: Capture, writer: RankWriter) -> RankFacts:
    source = capture.source
    files = _results(source)
    facts = read_results(files, writer)
    if not files.task_db and (slices := _newest(source, _TIMELINE)):
        totals_us, damaged_count = Counter[str](), len(writer.findings)
        for path in slices:
            with writer.part(path):
                totals_us.update(_timeline_totals_us(path))
        is_whole = len(writer.findings) == damaged_count
        if is_whole and any(name in totals_us for name in _TOTALS):
            computing, communication, exposed, free = (totals_us[name] for name in _TOTALS)
            row = step_from_totals(
                None, computing, communication, exposed, free, totals_us["bubble"]
            )
            with writer.part(slices[0]):
                writer.add(StepTime, [row])
    if len(devices := source.matching(DEVICE_INFO)) > 1:
        message = f"{source.path} covers {len(devices)} devices, all counted as rank {writer.rank}."
        advice = "Profile one process for each device."
        facts = replace(
            facts, findings=(INCOMPLETE_CAPTURE(message, advice=advice, ranks=[writer.rank]),)
        )
    return facts


def _timeline_totals_us(path: Path) -> dict[str, float]:
    totals_us: dict[str, float] = {}
    for events in stream_events(path, _Event):
        for event in events:
            name = str(event.name)
            if name in _TOTALS or name.startswith("hcom_receive"):
                key = name if name in _TOTALS else "bubble"
                totals_us[key] = totals_us.get(key, 0.0) + float(event.dur or 0)
    return totals_us


FORMAT = Format(("msprof",), "msprof captures (PROF_*/device_N/)", _find, _describe, _read)

"""Captures of the Ascend PyTorch and MindSpore profilers, as text or as databases."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import DecodeError

from afterrun.core.errors import UnreadableFileError, reading
from afterrun.core.text import read_json
from afterrun.core.tree import Folder, Tree
from afterrun.profiles import databases
from afterrun.profiles.ascend_metadata import (
    Metadata,
    ProfilerInfo,
    groups_in,
    launch_id_in,
    layout_in,
)
from afterrun.profiles.ascend_names import time_in_name
from afterrun.profiles.ascend_results import Results, read_results
from afterrun.profiles.ascend_steps import steps_in_csv, steps_in_table
from afterrun.profiles.codes import INVALID_METADATA
from afterrun.profiles.model import Capture, Form, Format, RankFacts, Source
from afterrun.profiles.shard import RankWriter

OUTPUT = "ASCEND_PROFILER_OUTPUT"
METADATA = "profiler_metadata.json"
DEVICE_INFO = re.compile(r"info\.json\.\d{1,9}")

_INFO = re.compile(r"profiler_info(?:_(\d{1,9}))?\.json")
_TASK_DB = re.compile(r"ascend_(?:pytorch|mindspore)_profiler(?:_(\d{1,9}))?\.db")
_ANALYSIS_DBS = ("analysis.db", "communication_analyzer.db")
_TEXT = ("communication.json", "communication_matrix.json", "step_trace_time.csv")
_NAMED_BY_PROFILER = re.compile(r"(.+)_\d+_\d{14,}_ascend_(?:pt|ms)")


def is_capture(folder: Folder) -> bool:
    """By content, since folders get renamed. One that is not yet parsed has raw data only."""
    if OUTPUT in folder.subfolders:
        return True
    is_named = folder.path.name.endswith(("ascend_pt", "ascend_ms"))
    has_raw_data = any(name.startswith(("PROF_", "FRAMEWORK")) for name in folder.subfolders)
    has_info = (is_named or has_raw_data) and any(map(_INFO.fullmatch, folder.files))
    return is_named + has_raw_data + has_info >= 2


def _find(tree: Tree) -> Iterator[Source]:
    for folder in filter(is_capture, tree.folders.values()):
        output = tree.listing(folder.path / OUTPUT)
        beside = [name for name in folder.files if name == METADATA or _INFO.fullmatch(name)]
        known = (*_TEXT, *_ANALYSIS_DBS)
        inside = [name for name in output.files if name in known or _TASK_DB.fullmatch(name)]
        is_mindspore = folder.path.name.endswith("ascend_ms") or any(
            "mindspore" in name or name == "communication_analyzer.db" for name in inside
        )
        files = (*(folder.path / n for n in beside), *(output.path / n for n in inside))
        if is_mindspore:
            files += tuple(_device_notes(tree, folder))
        yield Source("mindspore" if is_mindspore else "pytorch", folder.path, files)


def _device_notes(tree: Tree, capture: Folder) -> Iterator[Path]:
    """`PROF_*/device_D/info.json.D`, whose name is all that tells MindSpore's device."""
    for raw in map(tree.listing, (capture.path / name for name in capture.subfolders)):
        for device in map(tree.listing, (raw.path / name for name in raw.subfolders)):
            yield from (device.path / name for name in device.files if DEVICE_INFO.fullmatch(name))


def _results(source: Source) -> Results:
    task_db = next(iter(source.matching(_TASK_DB)), None)
    ops, matrix, steps = (source.file(name) for name in _TEXT)
    return Results(source.file(*_ANALYSIS_DBS), task_db, ops, matrix, steps)


def _describe(source: Source) -> Capture:
    """Damage is passed over here. If the capture is chosen, reading it reports that."""
    files = _results(source)
    form: Form = "db" if files.task_db else "unparsed"
    if files.analysis_db or files.ops_json or files.matrix_json or files.steps_csv:
        form = "db" if files.analysis_db else "text"
    named = _NAMED_BY_PROFILER.fullmatch(source.path.name)
    named_at_s = time_in_name(source.path.name)
    capture = Capture(source, _rank(source), form, named_at_s, host=named[1] if named else None)
    capture = replace(capture, variable_file=source.file(METADATA) or files.task_db)
    for path in source.matching(DEVICE_INFO)[:1]:
        capture = replace(capture, device=int(path.suffix[1:]))
    with suppress(UnreadableFileError):
        capture = replace(capture, ended_at_s=_info(source).ended_at_s)
    with suppress(UnreadableFileError):
        capture = replace(capture, steps=_step_numbers(files))
    with suppress(UnreadableFileError, ValueError, DecodeError):
        metadata = _metadata(source)
        if layout := layout_in(metadata.distributed_args):
            capture = replace(capture, layout=layout, world_size=layout.get("world_size"))
        capture = replace(capture, launch_id=launch_id_in(metadata.parallel_group_info))
    return capture


def _rank(source: Source) -> int | None:
    for pattern in (_TASK_DB, _INFO):
        matches = (pattern.fullmatch(path.name) for path in source.files)
        if len(ranks := {int(match[1]) for match in matches if match and match[1]}) == 1:
            return ranks.pop()
    return None


def _info(source: Source) -> ProfilerInfo:
    paths = source.matching(_INFO)
    return read_json(paths[0], ProfilerInfo) if paths else ProfilerInfo()


def _metadata(source: Source) -> Metadata:
    path = source.file(METADATA)
    return read_json(path, Metadata) if path else Metadata()


def _step_numbers(files: Results) -> frozenset[int]:
    rows = []
    if files.steps_csv:
        with reading(files.steps_csv):
            rows = steps_in_csv(files.steps_csv)
    elif files.analysis_db:
        with databases.opened(files.analysis_db) as (connection, tables):
            rows = steps_in_table(connection) if "StepTraceTime" in tables else []
    return frozenset(row.step for row in rows if row.step is not None)


def _read(capture: Capture, writer: RankWriter) -> RankFacts:
    source = capture.source
    facts = read_results(_results(source), writer)
    for path in source.matching(_INFO)[:1]:
        with writer.part(path):
            info = _info(source)
            framework = info.torch_npu_version or info.ms_version
            facts = replace(facts, profiler_version=info.cann_version, framework_version=framework)
    if metadata_path := source.file(METADATA):
        with writer.part(metadata_path):
            metadata = _metadata(source)
            facts = replace(facts, groups=facts.groups or groups_in(metadata.parallel_group_info))
            try:
                layout_in(metadata.distributed_args)
            except ValueError as error:
                found = INVALID_METADATA(f"In {metadata_path}, {error}.", path=str(metadata_path))
                facts = replace(facts, findings=(found,))
    return facts


FORMAT = Format(
    ("pytorch", "mindspore"),
    f"Ascend PyTorch or MindSpore captures ({OUTPUT}/)",
    _find,
    _describe,
    _read,
)

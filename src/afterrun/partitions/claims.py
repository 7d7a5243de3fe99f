"""Checking what the config and the dataset's metadata claim, before any array is read."""

from contextlib import suppress

import numpy as np

from afterrun.core.errors import UnreadableFileError
from afterrun.core.findings import some
from afterrun.core.scope import Scope
from afterrun.partitions import codes
from afterrun.partitions.config import NOUNS, Config, InvalidConfigError, Noun, read_config
from afterrun.partitions.dataset import Dataset, dataset_names, read_dataset
from afterrun.partitions.inputs import GraphInputs
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.layout import Layout, slot_ranges
from afterrun.partitions.log import Log

_TRUSTED_COUNT = 1 << 20  # tables for this many items cost nothing, whether the items exist or not


def usable_config(inputs: GraphInputs, log: Log) -> Config | None:
    """The config, if partitions can be checked against it."""
    (path,) = inputs.configs
    log.made(Invariant.CONFIG)
    try:
        config = read_config(path, inputs.scope)
    except UnreadableFileError as error:
        log.unreadable(error, Invariant.CONFIG)
        return None
    except InvalidConfigError as error:
        log.error(Invariant.CONFIG, f"{path} is not a valid config: {error}.", path=str(path))
        return None
    if bare := [name for name in config.maps["edge"].types if ":" not in name]:
        message = f"{path} names edge types without their node types: {some(bare)}."
        log.remarks.append(codes.OUTDATED_PARTITION_CONFIG(message, path=str(path)))
    log.made(Invariant.RANGES)
    tiled = [_check_ranges(config, noun, log) for noun in NOUNS]
    return config if all(tiled) and _check_size(config, inputs.scope, log) else None


def _check_ranges(config: Config, noun: Noun, log: Log) -> bool:
    """Whether the ranges follow each other. A wrong total is reported, but hinders nothing."""
    id_map, (starts, ends) = config.maps[noun], slot_ranges(config, noun).T
    expected = np.append(0, ends[:-1])
    faults = []
    for slot in np.flatnonzero((starts != expected) | (ends < starts)):
        partition, type_id = divmod(slot, len(id_map.types))
        need = f"start at {expected[slot]}" if starts[slot] != expected[slot] else "not end earlier"
        where = f"{id_map.types[type_id]} in partition {partition}"
        faults.append(f"[{starts[slot]}, {ends[slot]}) for {where} should {need}")
    if faults:
        problem = f"{noun}_map has a gap or an overlap: {some(faults, 3)}"
    elif ends[-1] != id_map.declared_total:
        problem = f"num_{noun}s is {id_map.declared_total:,}, but {noun}_map holds {ends[-1]:,}"
    else:
        return True
    log.error(Invariant.RANGES, f"In {config.path}, {problem}.", path=str(config.path))
    return not faults


def _check_size(config: Config, scope: Scope, log: Log) -> bool:
    """Each item takes several bytes on disk. This keeps a false count from sizing our tables."""
    claimed = sum(config.maps[noun].ranges[-1][-1][1] for noun in NOUNS)
    size_bytes = 0
    for path in {path for part in config.parts for path in part.paths()}:
        if claimed <= max(size_bytes, _TRUSTED_COUNT):
            break
        with suppress(UnreadableFileError):
            size_bytes += scope.file(path).stat().st_size
    if claimed <= max(size_bytes, _TRUSTED_COUNT):
        return True
    message = (
        f"{config.path} claims {claimed:,} nodes and edges, but the files that it names hold"
        f" {size_bytes:,} bytes in all. They are missing or cut short, or the config is damaged."
    )
    log.error(Invariant.RANGES, message, path=str(config.path))
    return False


def usable_dataset(inputs: GraphInputs, log: Log) -> Dataset | None:
    needs = (Invariant.DATASET, Invariant.SCHEMA, Invariant.VALUES, Invariant.ENDS)
    if not inputs.dataset:
        advice = "Put dataset/ beside the partitions' folder, or name it with --orig-dataset-dir."
        log.skip("there is no dataset to compare with", *needs, advice=advice)
        return None
    try:
        dataset = read_dataset(inputs.dataset, inputs.scope)
    except UnreadableFileError as error:
        log.unreadable(error, Invariant.DATASET)
        log.skip("the dataset's metadata cannot be read", *needs)
        return None
    if found := [(old, new) for old, new in dataset.moved.items() if new]:
        message = (
            f"The dataset has moved: {len(found):,} of the absolute paths in {dataset.path} cannot"
            f" be followed, such as {found[0][0]}. That file was read from {found[0][1]}."
        )
        log.remarks.append(codes.DATASET_MOVED(message, path=str(dataset.path)))
    if lost := [old for old, new in dataset.moved.items() if not new]:
        cause = (
            f"the dataset seems to have moved: {len(lost):,} of its absolute paths cannot be"
            f" followed, such as {lost[0]}, and those files are not in its folder either"
        )
        advice = (
            "Name the folder that now holds metadata.json and the chunks with --orig-dataset-dir,"
            " or correct the paths in metadata.json."
        )
        log.unreadable(UnreadableFileError(dataset.path, cause, advice), Invariant.DATASET)
    return dataset


def check_dataset_counts(layout: Layout, dataset: Dataset, log: Log) -> None:
    log.made(Invariant.DATASET)
    for noun, side in layout.sides.items():
        names, declared = dataset_names(dataset, noun, side.types), dataset.counts[noun]
        for own_name, name, count in zip(side.types, names, side.counts, strict=True):
            if name is None:
                message = f"The partitions have the {noun} type {own_name}; the dataset does not."
            elif count != declared[name]:
                message = (
                    f"The partitions own {count:,} {noun}s of type {own_name},"
                    f" and the dataset has {declared[name]:,}."
                )
            else:
                continue
            log.error(Invariant.DATASET, message, type=own_name)
        for name in sorted(set(declared) - set(names)):
            message = f"The dataset has the {noun} type {name}; the partitions do not."
            log.error(Invariant.DATASET, message, type=name)

"""A partition's features: their lengths, and their names and kinds against the dataset's."""

from dataclasses import dataclass, field

import numpy as np

from afterrun.partitions.arrays import Array, Schema, schema_of
from afterrun.partitions.config import DEFAULT_TYPES, Noun
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.keys import row_keys
from afterrun.partitions.part import Part
from afterrun.partitions.sources import Digest, Sources

# By type id and name, the row keys of the features that can be compared with the dataset's.
FeatureKeys = dict[int, dict[str, Array]]
# By noun and type id, for the types that a partition owns items of.
Schemas = dict[tuple[Noun, int], dict[str, Schema]]

_ADDED_BY_DGL = "trainer_id"
_TRAINING_MASK = "train_mask"


@dataclass
class Inventory:
    """What a partition's feature files hold. A file that cannot be read has no size."""

    schemas: Schemas = field(default_factory=dict)
    size_bytes: dict[Noun, int] = field(default_factory=dict)
    training_nodes: int | None = None


def check_features(part: Part, noun: Noun, sources: Sources, inventory: Inventory) -> FeatureKeys:
    log, names = part.log, part.layout.sides[noun].types
    log.made(Invariant.FEATURE_ROWS, Invariant.SCHEMA)
    if (arrays := part.tensors(part.files.features[noun])) is None:
        log.hindered(Invariant.FEATURE_ROWS, Invariant.SCHEMA)
        return {}
    inventory.size_bytes[noun] = sum(array.nbytes for array in arrays.values())
    keys: FeatureKeys = {}
    for type_id, features in enumerate(_by_type(part, noun, arrays)):
        size = part.size(noun, type_id)
        for name, array in features.items():
            if array.shape[:1] != (size,):
                rows = len(array) if array.ndim else 0
                message = f"{names[type_id]}/{name} has {rows:,} rows for {size:,} owned {noun}s."
                log.error(Invariant.FEATURE_ROWS, message, type=names[type_id], feature=name)
        mask = features.get(_TRAINING_MASK)
        if noun == "node" and mask is not None and mask.shape in ((size,), (size, 1)):
            inventory.training_nodes = (inventory.training_nodes or 0) + int(np.count_nonzero(mask))
        if not size:
            continue  # writers differ in what they store for an empty range
        schemas = inventory.schemas[noun, type_id] = {n: schema_of(a) for n, a in features.items()}
        if (expected := sources.features.get((noun, type_id))) is None:
            log.hindered(Invariant.SCHEMA)
            continue
        alike = _compare_schemas(part, names[type_id], schemas, expected)
        keys[type_id] = {
            n: row_keys(features[n]) for n in alike if features[n].shape[:1] == (size,)
        }
    return keys


def _by_type(part: Part, noun: Noun, arrays: dict[str, Array]) -> list[dict[str, Array]]:
    names = part.layout.sides[noun].types
    by_type: dict[str, dict[str, Array]] = {name: {} for name in names}
    only_type = names[0] if len(names) == 1 else DEFAULT_TYPES[noun]  # old keys name no type
    for key in sorted(arrays):
        type_name, name = key.split("/", 1) if "/" in key else (only_type, key)
        if type_name in by_type:
            by_type[type_name][name] = arrays[key]
        else:
            message = f"the feature {key} is of no {noun} type that the config lists."
            part.log.error(Invariant.FEATURE_ROWS, message, feature=key)
    return list(by_type.values())


def _compare_schemas(
    part: Part, type_name: str, schemas: dict[str, Schema], expected: dict[str, Digest | None]
) -> list[str]:
    """The names of the features that look as they do in the dataset."""
    alike = []
    for name in sorted({*schemas, *expected}):
        if name not in expected:
            if name == _ADDED_BY_DGL:
                continue
            problem = "is not in the dataset"
        elif name not in schemas:
            problem = "is in the dataset, but not here"
        elif not (digest := expected[name]):
            part.log.hindered(Invariant.SCHEMA)
            continue
        elif fits(schemas[name], digest):
            alike.append(name)
            continue
        else:
            problem = f"is {schemas[name]}, and in the dataset {digest.schema}"
        message = f"the feature {type_name}/{name} {problem}."
        part.log.error(Invariant.SCHEMA, message, type=type_name, feature=name)
    return alike


def fits(schema: Schema, digest: Digest) -> bool:
    """One Parquet column may have been read as a list, or as a matrix of one column."""
    is_column = digest.format == "parquet" and not schema.row_shape
    return digest.schema == schema or (is_column and digest.schema == Schema(schema.dtype, (1,)))

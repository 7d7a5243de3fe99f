"""Reading the dataset and the assignment once, into tables that all partitions compare with."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from afterrun.core.errors import UnreadableFileError, reading
from afterrun.core.findings import Finding, counted
from afterrun.core.limits import MIB
from afterrun.core.pool import Lost, Pool
from afterrun.core.scope import Scope
from afterrun.partitions import chunks
from afterrun.partitions.arrays import Array, Schema, Table, all_below, schema_of
from afterrun.partitions.config import Noun
from afterrun.partitions.dataset import Chunks, Format
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.keys import row_keys
from afterrun.partitions.layout import id_dtype
from afterrun.partitions.log import Log

# A unit reads this much. Text is many times slower to read than arrays are to hash.
_UNIT_BYTES: dict[Format, int] = {"csv": 8 * MIB, "parquet": 16 * MIB, "numpy": 64 * MIB}


@dataclass(frozen=True)
class Source:
    """One array. With `limits`, it has a column of ids below each; else it is a feature."""

    title: str
    invariant: Invariant
    row_count: int
    limits: tuple[int, ...] = ()


class Digest(NamedTuple):
    """A source as a table: its ids, or a key for each row of a feature."""

    table: Table
    schema: Schema | None
    format: Format


@dataclass
class Sources:
    """By type id. What could not be read is absent; a feature is then `None` under its name."""

    node_counts: list[int]
    features: dict[tuple[Noun, int], dict[str, Digest | None]] = field(default_factory=dict)
    ends: dict[int, Table] = field(default_factory=dict)
    owners: dict[int, Table] = field(default_factory=dict)


class _Piece(NamedTuple):
    path: Path
    share: int
    share_count: int


@dataclass(frozen=True)
class _Batch:
    source: Source
    format: Format
    pieces: tuple[_Piece, ...]
    scope: Scope
    output: Path


def digest_all(
    wanted: Sequence[tuple[Source, Chunks]], scope: Scope, scratch: Path, pool: Pool, log: Log
) -> list[Digest | None]:
    """A digest of each source; `None`, and an error in the log, where it is unsound."""
    batches = [
        [
            _Batch(source, files.format, pieces, scope, scratch / f"source-{i}-{j}")
            for j, pieces in enumerate(_batched(files, scope))
        ]
        for i, (source, files) in enumerate(wanted)
    ]
    outcomes = pool.stream(_digest, [b for own in batches for b in own], "Reading the dataset")
    digests, joins = [], []
    for (source, _), own in zip(wanted, batches, strict=True):
        parts = _sound(source, [next(outcomes) for _ in own], log)
        digests.append(_whole(source, parts) if parts else None)
        if len(parts) > 1:
            tables = [part.table for part in parts]
            joins.append((len(digests) - 1, pool.stream(_join, [tables], "Joining chunks")))
    for index, (outcome,) in joins:
        if isinstance(outcome, Lost):
            source, digests[index] = wanted[index][0], None
            log.errors.append((source.invariant, outcome.finding(f"Reading {source.title}")))
    return digests


def _batched(files: Chunks, scope: Scope) -> Iterator[tuple[_Piece, ...]]:
    """Small chunks share a unit, and a large NumPy chunk is shared among units."""
    batch: list[_Piece] = []
    batch_bytes, limit_bytes = 0, _UNIT_BYTES[files.format]
    for path in files.paths:
        try:
            size_bytes = scope.file(path).stat().st_size
        except UnreadableFileError:
            size_bytes = 0  # the unit will say why
        share_count = 1 + size_bytes // limit_bytes if files.format == "numpy" else 1
        for share in range(share_count):
            if batch and batch_bytes + size_bytes // share_count > limit_bytes:
                yield tuple(batch)
                batch, batch_bytes = [], 0
            batch.append(_Piece(path, share, share_count))
            batch_bytes += size_bytes // share_count
    yield tuple(batch)


def _digest(batch: _Batch) -> Digest | list[Finding]:
    source, problems = batch.source, []
    row_count, schema, dtype = 0, None, id_dtype(max(source.limits, default=0))
    with batch.output.open("wb") as output:
        for piece in batch.pieces:
            try:
                for block in filter(len, _blocks(batch, piece)):
                    with reading(piece.path):
                        if source.limits:
                            _require_ids(block, source.limits)
                            rows = np.stack(list(block.T), axis=1, dtype=dtype, casting="unsafe")
                        else:
                            schema = _same(schema, schema_of(block))
                            rows = row_keys(block)
                    output.write(rows.data)
                    row_count, dtype = row_count + len(rows), rows.dtype.str
                    if row_count > source.row_count:
                        break
            except UnreadableFileError as error:
                problems.append(error.finding())
    shape = (row_count, 2) if len(source.limits) == 2 else (row_count,)
    return problems or Digest(Table(batch.output, dtype, shape), schema, batch.format)


def _blocks(batch: _Batch, piece: _Piece) -> Iterator[Array]:
    path = batch.scope.file(piece.path)
    if batch.format == "numpy":
        return chunks.read_numpy(path, piece.share, piece.share_count)
    if batch.format == "parquet":
        return chunks.read_parquet(path)
    if not (limits := batch.source.limits):
        raise UnreadableFileError(path, "DGL reads no features from CSV", "Use NumPy or Parquet.")
    return chunks.read_integer_text(path, len(limits), id_dtype(max(limits)))


def _require_ids(block: Array, limits: tuple[int, ...]) -> None:
    if block.shape[1:] != (len(limits),) or block.dtype.kind not in "iu":
        raise ValueError(f"it does not hold {counted(len(limits), 'column')} of integers")
    for column, limit in zip(block.T, limits, strict=True):
        if not all_below(column, limit):
            wrong = column.min() if column.min() < 0 else column.max()
            raise ValueError(f"it holds the number {wrong}, where only 0 to {limit - 1} can be")


def _same(known: Schema | None, schema: Schema) -> Schema:
    if known and known != schema:
        raise ValueError(f"it holds {schema}, and the rows before it {known}")
    return schema


def _sound(source: Source, outcomes: list[Digest | list[Finding] | Lost], log: Log) -> list[Digest]:
    """The parts of a source if together they are what it should be, or else none."""
    parts = [outcome for outcome in outcomes if isinstance(outcome, Digest)]
    problems = {
        finding.message: finding
        for outcome in outcomes
        if not isinstance(outcome, Digest)
        for finding in (
            [outcome.finding(f"Reading {source.title}")] if isinstance(outcome, Lost) else outcome
        )
    }
    row_count = sum(part.table.shape[0] for part in parts)
    if problems:
        log.errors += [(source.invariant, finding) for finding in problems.values()]
    elif row_count != source.row_count:
        found = f"{row_count:,}" if row_count < source.row_count else "more"
        message = (
            f"There should be {source.row_count:,} rows in {source.title}, but there are {found}."
        )
        log.error(source.invariant, message)
    elif len(schemas := {str(part.schema) for part in parts if part.schema}) > 1:
        log.error(
            source.invariant, f"The chunks of {source.title} mix {' and '.join(sorted(schemas))}."
        )
    else:
        return [part for part in parts if part.table.shape[0]] or parts[:1]
    return []


def _whole(source: Source, parts: list[Digest]) -> Digest:
    """The first part, as it will be once the others are joined to it."""
    shape = (source.row_count, *parts[0].table.shape[1:])
    return parts[0]._replace(table=replace(parts[0].table, shape=shape))


def _join(tables: list[Table]) -> None:
    # Large writes let the kernel cache the table in huge pages, which are far cheaper to map.
    with tables[0].path.open("r+b", buffering=8 * MIB) as whole:
        whole.seek(tables[0].size_bytes)  # not the end, which a lost attempt may have moved
        for table in tables[1:]:
            with table.path.open("rb") as part:
                shutil.copyfileobj(part, whole, MIB)

"""Reading text, JSON and tables as people save them."""

import csv
import gzip
import json
import math
import re
import unicodedata
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO, TypeVar, cast

import msgspec

from afterrun.core.errors import UnreadableFileError, reading
from afterrun.core.limits import MAX_PROFILE_BYTES, MAX_SETTINGS_BYTES, MIB

T = TypeVar("T")

GZIP_DAMAGE = (EOFError, zlib.error)
_HEAD_BYTES = 32 * 1024
_PLAIN_NUMBER = re.compile(r"\d{1,99}(\.\d*)?")
_SPACING = re.compile(r"[\s'\N{RIGHT SINGLE QUOTATION MARK}]")
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_DECIMAL_COMMA = re.compile(r"-?(\d+|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?|-?\d{1,3}(\.\d{3}){2,}")
_GROUPED_BY_COMMA = re.compile(r"-?\d{1,3}(,\d{3})+(\.\d*)?")


def open_bytes(path: Path) -> IO[bytes]:
    """A file's bytes, unpacked if its name ends in `.gz`."""
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def read_bytes(path: Path, limit_bytes: int = MAX_SETTINGS_BYTES) -> bytes:
    with reading(path):
        if path.stat().st_size > limit_bytes:
            cause = f"it is larger than the limit of {limit_bytes // MIB:,} MiB"
            raise UnreadableFileError(path, cause, "Check that it is the right file, or split it.")
        return path.read_bytes()


def decode(raw: bytes) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark."""
    return raw.decode(json.detect_encoding(raw), errors="replace")


def read_text(path: Path, limit_bytes: int = MAX_SETTINGS_BYTES) -> str:
    return decode(read_bytes(path, limit_bytes))


def read_head(path: Path) -> str:
    """The start of a file, to tell what kind it is. A file that will not open is of no kind."""
    try:
        with reading(path, *GZIP_DAMAGE), open_bytes(path) as file:
            return decode(file.read(_HEAD_BYTES))
    except UnreadableFileError:
        return ""


def read_json(path: Path, shape: type[T], limit_bytes: int = MAX_SETTINGS_BYTES) -> T:
    """A JSON file as `shape`, which is any type that msgspec can check."""
    raw = read_bytes(path, limit_bytes)
    text = raw if raw.isascii() and b"\0" not in raw[:4] else decode(raw)  # spares a copy
    with reading(path, msgspec.DecodeError):
        if not text or text.isspace():
            raise ValueError("it is empty")
        return msgspec.json.decode(text, type=shape)


def read_table(path: Path, known_column: str) -> Iterator[dict[str, str]]:
    """The rows of a CSV file, keyed by column name in lower case.

    The header is the first line with a cell that reads `known_column`. Lines above it, repeats of
    it and empty rows are passed over.
    """
    lines = read_text(path, MAX_PROFILE_BYTES).splitlines(keepends=True)
    cell = re.compile(rf'(^|[,;\t|])[" ]*{re.escape(known_column)}[" ]*([,;\t|]|\s*$)', re.I)
    with reading(path, csv.Error):
        start = next((i for i, line in enumerate(lines) if cell.search(line)), None)
        if start is None:
            raise ValueError(f"no line has a {known_column} column" if lines else "it is empty")
        csv.field_size_limit(MAX_SETTINGS_BYTES)
        separator = _separator(lines[start][:2000])
        rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
        header = next(rows)
        names = [unicodedata.normalize("NFKC", name).strip().lower() for name in header]
        while not names[-1]:
            names.pop()
        for row in rows:
            cells = [text.strip() for text in row]
            if not any(cells) or row == header:
                continue
            if len(cells) < len(names) or any(cells[len(names) :]):
                line = start + rows.line_num
                raise ValueError(f"line {line} has {len(cells)} cells for {len(names)} columns")
            yield dict(zip(names, cells, strict=False))


@lru_cache(maxsize=16)  # every rank's file has the same header
def _separator(header: str) -> str:
    return csv.Sniffer().sniff(header, ",;\t|").delimiter


def parse_number(cell: str) -> float | None:
    """A cell as a spreadsheet may have saved it; `None` if it holds no value."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    text = _SPACING.sub("", cell).replace("\N{MINUS SIGN}", "-")
    if text.lower() in ("", "n/a", "na", "nan", "null", "none"):
        return None
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        raise ValueError(f"the comma in {cell} may mark decimals or thousands; use a decimal point")
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    elif _GROUPED_BY_COMMA.fullmatch(text):
        text = text.replace(",", "")
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"{cell[:40]!r} is not a number")

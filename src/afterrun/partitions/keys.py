"""One number for each row, so that a partition need not read the dataset's rows to compare them.

A partition's rows lie scattered over the whole dataset. If each fetched its own, every page of
the dataset would be read once per partition; with keys, it is read once.
"""

import math
import struct

import numpy as np
from xxhash import xxh3_64_digest

from afterrun.partitions.arrays import Array, blocks

_WIDE_BYTES = 64  # from here on, one library call per row beats one array pass per word
_BLOCK_BYTES = 1 << 18
_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


def row_keys(rows: Array) -> Array:
    """Rows of 1, 2, 4 or 8 bytes are their own keys. Others get a 64-bit hash of all their bits."""
    width = rows.itemsize * math.prod(rows.shape[1:])
    if width in (1, 2, 4, 8):
        return np.ascontiguousarray(rows).reshape(-1).view(f"u{width}")
    keys = np.zeros(len(rows), np.uint64)
    for block in blocks(0, len(rows) if width else 0, 1 + _BLOCK_BYTES // (width + 1)):
        flat = np.ascontiguousarray(rows[block]).reshape(-1)
        if width > _WIDE_BYTES:
            # The quickest way to one bytes object for each row.
            pieces = struct.unpack(f"{width}s" * (block.stop - block.start), flat.view("u1").data)
            keys[block] = np.frombuffer(b"".join(map(xxh3_64_digest, pieces)), np.uint64)
        else:
            word = math.gcd(width, 8)
            words = flat.view(f"u{word}").reshape(-1, width // word)
            keys[block] = mixed(len(words), *words.T)
    return keys


def mixed(count: int, *columns: Array | int) -> Array:
    """One key for each of `count` rows of integers. A change in one column always changes it."""
    keys = np.full(count, _ODD[0])
    for rows in blocks(0, count):
        block = keys[rows]
        for column in columns:
            own = column if isinstance(column, int) else column[rows]
            np.bitwise_xor(block, own, out=block, dtype=np.uint64, casting="unsafe")
            for factor in _ODD:
                block *= factor
                block ^= block >> np.uint64(32)
    return keys


def strangers(keys: Array, known: Array) -> Array:
    """Which `keys` find no partner in the sorted `known`, when each partner serves only once."""
    order = np.argsort(keys)
    ordered = keys[order]
    places = np.arange(len(keys))
    earlier_twins = places - np.maximum.accumulate(places * (ordered != np.roll(ordered, 1)))
    partners = np.searchsorted(known, ordered) + earlier_twins
    is_matched = partners < len(known)
    is_matched[is_matched] = known[partners[is_matched]] == ordered[is_matched]
    is_stranger = np.empty(len(keys), bool)
    is_stranger[order] = ~is_matched
    return is_stranger

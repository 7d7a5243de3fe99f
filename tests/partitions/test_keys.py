from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from afterrun.partitions.keys import row_keys, strangers


@given(st.sampled_from([1, 2, 3, 8, 12, 64, 65, 512]))
def test_each_bit_of_a_row_changes_its_key(width):
    flips = np.packbits(np.eye(8 * width, dtype=bool), axis=1)
    rows = np.vstack([np.zeros(width, "u1"), flips, flips[2:] ^ flips[0]])
    assert len(set(row_keys(rows).tolist())) == len(rows)


@given(st.integers(1, 40))
def test_keys_do_not_depend_on_how_rows_lie_in_memory(columns):
    rows = np.random.default_rng(columns).random((9000, columns), np.float32)
    assert np.array_equal(row_keys(np.asfortranarray(rows))[7:], row_keys(rows[7:]))


@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 5)))
def test_strangers_are_the_difference_of_two_multisets(keys, known):
    is_stranger = strangers(np.array(keys, int), np.array(sorted(known), int))
    assert Counter(np.array(keys, int)[is_stranger].tolist()) == Counter(keys) - Counter(known)

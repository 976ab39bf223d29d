import math
from itertools import combinations_with_replacement, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import underlay_helpers as h


@given(st.lists(st.integers(1, 4), max_size=5))
def test_strides_are_numpys_apart_from_unit_axes(shape):
    strides = np.empty(shape, np.uint8).strides
    expected = tuple(stride * (size != 1) for size, stride in zip(shape, strides, strict=True))
    assert h.strides_for_shape(shape) == h.canonicalize_strides(shape, strides) == expected


def test_a_float_shape_does_not_change_a_later_answer():
    h.strides_for_shape((2, 3.0))
    assert repr(h.strides_for_shape((2, 3))) == "(3, 1)"


def test_strides_must_match_the_shape():
    with pytest.raises(ValueError, match="one stride for each axis"):
        h.canonicalize_strides((2, 3), (1,))


@pytest.mark.parametrize(
    ("old", "new", "groups"),
    [
        ((2, 3), (2,), None),
        ((2, 3, 4), (6, 4), [[0, 1], [2]]),
        ((1, 2, 3, 4), (1, 2, 12), [[], [0, 1], [2, 3]]),
        ((2, 1, 3, 1), (2, 1, 3), [[0], [], [1, 2, 3]]),
        ((1, 1), (1, 1), [[], [0, 1]]),
        ((0, 3, 2), (0, 2), [[0, 1], [2]]),
        ((0, 3), (0, 5), None),
        ((), (1,), [[]]),
        ((1,), (), []),
        ((2,), (), None),
    ],
)
def test_contraction(old, new, groups):
    assert h.get_contraction(old, new) == groups


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([0, 1, 2, 3]), max_size=5),
    st.lists(st.sampled_from([0, 1, 2, 3, 6]), min_size=1, max_size=3),
)
def test_contraction_is_the_earliest_split_that_works(old, new):
    cuts = combinations_with_replacement(range(len(old) + 1), len(new) - 1)
    splits = ([list(range(*run)) for run in pairwise([0, *cut, len(old)])] for cut in cuts)
    valid = (s for s in splits if [math.prod(old[i] for i in group) for group in s] == new)
    assert h.get_contraction(old, new) == next(valid, None)

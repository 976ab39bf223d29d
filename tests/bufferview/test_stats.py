import dataclasses
import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from underlay_bufferview import _core, pack_bits, view
from underlay_bufferview._core.stats import merge

from .arrays import REAL, arrays, numpy_type


def check(a, stats=None):
    stats = stats or view(a).stats()
    with np.errstate(invalid="ignore"):
        x = a.ravel().astype(np.float64)
    finite = x[np.isfinite(x)]
    counts = [len(finite), *(m.sum() for m in (np.isnan(x), x == np.inf, x == -np.inf, x == 0))]
    assert [stats.count, stats.nan, stats.posinf, stats.neginf, stats.zeros] == counts
    if not len(finite):
        assert all(map(math.isnan, (stats.min, stats.max, stats.mean, stats.std)))
        return
    exact = a if a.dtype.kind in "iu" else finite
    assert (stats.min, stats.max) == (exact.min().item(), exact.max().item())
    assert isinstance(stats.min, int) == (a.dtype.kind in "iub")
    exponent = math.frexp(abs(finite).max())[1]  # scaled, or NumPy itself would overflow
    scaled = np.ldexp(finite, -exponent)
    assert math.ldexp(stats.mean, -exponent) == pytest.approx(scaled.mean(), rel=1e-12, abs=1e-13)
    assert math.ldexp(stats.std, -exponent) == pytest.approx(scaled.std(), rel=1e-10, abs=1e-15)


@settings(max_examples=300)
@given(arrays(REAL, most=9000))
def test_stats_are_numpys_for_any_bits_in_any_layout(variant, a):
    check(a)


@given(
    st.sampled_from(["float16", "bfloat16", "float32", "float64"]),
    st.integers(1, 7000),
    st.sampled_from([0, -300, 300]),
    st.lists(st.sampled_from([np.nan, np.inf, -np.inf, 0.0, -0.0]), max_size=4),
)
def test_stats_are_numpys_for_ordinary_data_with_a_few_odd_values(variant, name, n, offset, odd):
    rng = np.random.default_rng(n)
    a = (rng.standard_normal(n) * 5 + offset).astype(numpy_type(name))
    a[rng.integers(0, n, len(odd))] = odd
    check(a)


@given(arrays(REAL))
def test_each_variant_agrees_with_the_portable_one(a):
    results = []
    for name in _core.kernel_variants():
        _core.use_kernel_variant(name)
        results.append(dataclasses.astuple(view(a).stats()))
    slack = 1e-13 * max(-results[0][1], results[0][2]) if results[0][0] else 0
    assert results[-1] == pytest.approx(results[0], rel=1e-11, abs=slack, nan_ok=True)


@pytest.mark.parametrize("n", [20, 5000])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("float32", 3e38),
        ("bfloat16", 3e38),
        ("float64", -1.7e308),
        ("float64", 5e-324),
        ("float16", 65504),
    ],
)
def test_equal_extreme_values_have_that_mean_and_no_spread(variant, n, name, value):
    a = np.full(n, value, numpy_type(name))
    stats = view(a).stats()
    assert (stats.mean, stats.std) == (float(a[0]), 0)


@pytest.mark.parametrize("repeats", [1, 3000])
def test_bfloat16_is_not_summed_in_bfloat16(variant, repeats):
    stats = view(np.array([256, 258] * repeats, numpy_type("bfloat16"))).stats()
    assert (stats.mean, stats.std) == (257, 1)


@pytest.mark.parametrize(
    ("dtype", "offset"),
    [("f4", 2**23), ("f8", 2**52), ("i8", -(2**62)), ("u8", 2**64 - 9), ("i4", 2**30)],
)
def test_a_large_offset_does_not_ruin_std(variant, dtype, offset):
    noise = np.random.default_rng(0).integers(0, 8, 10_001)
    stats = view(noise.astype(dtype) + np.array(offset, dtype)).stats()
    assert stats.std == pytest.approx(noise.std(), rel=1e-12)
    assert (stats.min, stats.max) == (offset, offset + 7)
    assert stats.mean == pytest.approx(offset + Fraction(int(noise.sum()), len(noise)), rel=1e-15)


@pytest.mark.parametrize(
    "scales", [(1e-300,), (1e307,), (0, 1e-250, 1, 1e250), (1e250, 1e-250), (0, 1e-250)]
)
def test_doubles_neither_overflow_nor_vanish(variant, scales):
    check(np.outer(scales, np.random.default_rng(0).uniform(-17, 17, 3000)))


def test_blocks_with_nothing_finite_are_only_counted(variant):
    for name in ("float16", "bfloat16", "float32", "float64"):
        check(np.array([np.nan] * 3000 + [-1, -2] + [np.inf] * 3000, numpy_type(name)))
        check(np.full(4096, -np.inf, numpy_type(name)))


@given(arrays(["bool"]), st.integers(0, 9), st.sampled_from([1, -1, 3]))
def test_bits_count_as_bools(variant, a, start, step):
    check(a.ravel()[start::step], pack_bits(a).reshape(-1)[start::step].stats())


def test_a_broadcast_is_read_once():
    stats = view(np.broadcast_to(np.array([0, 2], "u1"), (2**50, 2))).stats()
    assert (stats.count, stats.zeros, stats.mean, stats.std) == (2**51, 2**50, 1, 1)


def test_no_temporary_array_is_made():
    v = view(np.zeros((1000, 1000), ">f4")[::2, ::-3].T)
    tracemalloc.start()
    try:
        assert v.stats().zeros == v.n_elements
        assert tracemalloc.get_traced_memory()[1] < 10_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["c8", "S2"])
def test_what_is_not_real_is_refused(dtype):
    with pytest.raises(TypeError, match="real numbers"):
        view(np.zeros(2, dtype)).stats()


@given(arrays(["float32", "float64", "int8"], most=50), st.integers(0, 50))
def test_merged_stats_are_those_of_the_whole(a, cut):
    a = a.ravel()
    check(a, merge(view(a[:cut]).stats(), view(a[cut:]).stats()))

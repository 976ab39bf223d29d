import itertools
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import underlay_helpers as h

ints = st.integers(-(10**30), 10**30) | st.integers(-9, 9)


@given(ints, ints.filter(bool))
def test_division_agrees_with_exact_fractions(n, d):
    exact = Fraction(n, d)
    assert h.ceildiv(n, d) == math.ceil(exact)
    assert h.cdiv(n, d) == math.trunc(exact)
    assert h.cmod(n, d) == n - math.trunc(exact) * d


@given(ints, ints.filter(bool))
def test_rounding_finds_the_nearest_multiple_on_each_side(n, m):
    up, down = h.round_up(n, m), h.round_down(n, m)
    assert up % m == down % m == 0
    assert n - abs(m) < down <= n <= up < n + abs(m)


@pytest.mark.parametrize("kind", [float, Decimal, Fraction, np.int8, np.array])
def test_other_kinds_of_number_round_as_ints_do(kind):
    for function in h.ceildiv, h.cdiv, h.cmod, h.round_up, h.round_down:
        for n, d in itertools.product(range(-9, 10), (-4, -1, 1, 4)):
            assert function(kind(n), kind(d)) == function(n, d), (function, n, d)


@pytest.mark.parametrize("n", [7.0, 6.5, np.float32(7), np.float64(7)])
def test_ceildiv_gives_an_int_for_floats(n):
    assert h.ceildiv(n, 2) == 4 and type(h.ceildiv(n, 2)) is int


def test_ceildiv_does_not_wrap_unsigned_arrays():
    assert h.ceildiv(np.array([255, 4], np.uint8), np.uint8(2)).tolist() == [128, 2]


def test_a_traced_size_stays_symbolic():
    torch = pytest.importorskip("torch")

    class Tiles(torch.nn.Module):
        def forward(self, x):
            return x.new_zeros(h.ceildiv(h.prod(x.shape), 4), h.round_up(x.shape[0], 4))

    models = [torch.compile(Tiles(), dynamic=True, fullgraph=True, backend="eager")]
    if hasattr(torch.export.Dim, "AUTO"):  # which torch 2.4 lacks
        example, shapes = (torch.ones(17),), ({0: torch.export.Dim.AUTO},)
        models.append(torch.export.export(Tiles(), example, dynamic_shapes=shapes).module())
    for traced in models:
        assert [traced(torch.ones(n)).shape for n in (17, 20, 21)] == [(5, 20), (5, 20), (6, 24)]


def test_a_zero_divisor_gives_zero_and_the_dividend():
    assert (h.cdiv(-5, 0), h.cmod(-5, 0)) == (0, -5)


@given(st.integers(-(2**63), 2**64 - 1))
def test_halves_make_up_the_whole(x):
    hi, lo = h.data64(x)
    assert hi << 32 | lo == h.i2u(64, x)
    assert h.data64_le(x) == (lo, hi) == (h.getbits(x, 0, 31), h.getbits(x, 32, 63))


def test_halves_work_on_arrays():
    hi, lo = h.data64(np.array([0x1_0000_0002], np.uint64))
    assert (hi.tolist(), lo.tolist()) == ([1], [2])


@pytest.mark.parametrize("value", [-300, -129, 256])
def test_i2u_refuses_what_does_not_fit(value):
    with pytest.raises(ValueError, match="-128 to 255"):
        h.i2u(8, value)


def test_polyn_is_exact_and_keeps_infinity():
    assert h.polyN(2**53 + 1, [1, 0]) == 2**53 + 1
    assert h.polyN(math.inf, [1, 0]) == math.inf
    assert h.polyN(5, []) == 0
    assert h.polyN(np.array([1, 2]), np.array([2, 0, 1])).tolist() == [3, 9]


def test_pad_bytes_adds_nothing_to_a_multiple():
    assert [h.pad_bytes(b"x" * n, 2) for n in range(4)] == [b"", b"x\0", b"xx", b"xxx\0"]


def test_senseless_ranges_are_refused():
    with pytest.raises(ValueError, match="start=4 and end=2"):
        h.getbits(1, 4, 2)
    with pytest.raises(ValueError, match="at least 1"):
        h.pad_bytes(b"x", 0)

import dataclasses
import warnings

import pytest
from hypothesis import given

from underlay_bufferview import summarize, texam, view
from underlay_bufferview._libraries import torch_stats

from .arrays import REAL, arrays
from .test_torch import TYPES, torch, unusual_tensors


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", TYPES)
def test_every_type_is_summarized_in_any_shape(name):
    t = torch.ones(2, 3).to(getattr(torch, name))
    for part, count in [(t.T, 6), (t[0, 0], 1), (t[:0], 0)]:
        summary = summarize(part)
        assert (summary.dtype, summary.shape, summary.count) == (name, part.shape, count)
        assert not count or (summary.min, summary.mean, summary.std) == (1, 1, 0)


def test_no_tensor_that_view_refuses_is_refused():
    with warnings.catch_warnings(action="ignore"):
        lines = [str(summarize(tensor)) for tensor, _ in unusual_tensors()]
    assert lines == [
        "complex64[2] cpu abs: min=2.236 max=3 mean=2.618 std=0.382",
        "float32[2] cpu min=-3 max=-2 mean=-2.5 std=0.5",
        "complex32[2] cpu abs: min=2.236 max=3 mean=2.618 std=0.382",
        "bfloat16[2] cpu min=-1 max=-1 mean=-1 std=0",
        *["float32[2] cpu requires_grad min=1 max=1 mean=1 std=0"] * 2,
        *["float32[2, 2] cpu min=0 max=1 mean=0.5 std=0.5 zeros=2"] * 3,
        "float32[2] meta (no statistics)",
        "qint8[2] cpu min=1 max=1 mean=1 std=0",
        *["float32[2, *] cpu min=1 max=1 mean=1 std=0"] * 2,
        "bits8[2] cpu (no statistics)",
        "float32[2] cpu min=0 max=0 mean=0 std=0 zeros=2",
    ]


def test_tensors_with_no_readable_values_are_not_refused_either(capsys):
    freed = torch.ones(9, dtype=torch.complex64)
    freed.untyped_storage().resize_(0)
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(2)
    texam([freed, fake, torch.nn.LazyLinear(2).weight])
    torch.vmap(lambda row: texam(row) or row)(torch.ones(2, 3))
    assert capsys.readouterr().out.count("(no statistics)\n") == 4


def test_a_huge_sparse_tensor_is_not_made_dense():
    t = torch.sparse_coo_tensor([[0, 0, 5]], [1, 2, -4], (10**12,), check_invariants=True)
    summary = summarize(t)
    assert (summary.count, summary.min, summary.max, summary.zeros) == (10**12, -4, 3, 10**12 - 2)
    assert summary.mean == pytest.approx(-1e-12, abs=0) and summary.std == pytest.approx(5e-6)


def test_looking_leaves_a_tensor_free_to_grow():
    t = torch.ones(2)
    summarize(t)
    assert t.resize_(1000).shape == (1000,)


@given(arrays([name for name in REAL if name in TYPES], most=300))
def test_the_reductions_for_devices_agree_with_the_kernel(a):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch_stats, "_CHUNK", 64)
        theirs = torch_stats.reduced(view(a).torch(copy=None))
    ours = view(a).stats()
    slack = 1e-13 * max(-ours.min, ours.max) if ours.count else 0
    assert dataclasses.astuple(theirs) == pytest.approx(
        dataclasses.astuple(ours), abs=slack, nan_ok=True
    )
    assert (theirs.count, theirs.zeros, str(theirs.max)) == (ours.count, ours.zeros, str(ours.max))


@pytest.mark.parametrize(
    ("values", "name", "std"),
    [
        ([1e-200, 3e-200], "float64", 1e-200),
        ([2**62, 2**62 + 2], "int64", 1),
        ([-(2**63), 2 - 2**63], "int64", 1),
        ([2**64 - 3, 2**64 - 1], "uint64", 1),
    ],
)
def test_the_reductions_for_devices_keep_a_tiny_spread(values, name, std):
    stats = torch_stats.reduced(torch.tensor(values, dtype=getattr(torch, name)))
    assert (stats.mean, stats.std) == pytest.approx((sum(values) / 2, std), abs=0)

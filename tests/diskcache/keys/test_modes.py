"""Each of torch's switches of precision and backend counts, and adds nothing at its default."""

import contextlib
import functools
import operator

import pytest

from underlay_diskcache import memoize

torch = pytest.importorskip("torch")

SWITCHES = {
    "cuda.matmul.allow_tf32": True,
    "cuda.matmul.allow_fp16_reduced_precision_reduction": False,
    "cuda.matmul.allow_bf16_reduced_precision_reduction": False,
    "cuda.matmul.allow_fp16_accumulation": True,
    "cudnn.allow_tf32": False,
    "cudnn.benchmark": True,
    "cudnn.deterministic": True,
    "cudnn.enabled": False,
    "cudnn.conv.fp32_precision": "ieee",
    "mkldnn.enabled": False,
    "mkldnn.deterministic": True,
    "mkldnn.matmul.fp32_precision": "bf16",
    "mkldnn.conv.fp32_precision": "bf16",
    "mkldnn.rnn.fp32_precision": "bf16",
    "quantized.engine": "qnnpack",
}


@memoize
def square(a):
    return a @ a


def key():
    return square.key(torch.ones(2, 2, device="cpu"))


def exists(name):
    with contextlib.suppress(AttributeError, AssertionError):
        return operator.attrgetter(name)(torch.backends) is not None
    return False


@pytest.mark.parametrize("name", list(filter(exists, SWITCHES)))
def test_a_switch_of_torch_backends_counts(name):
    *path, attribute = name.split(".")
    holder, usual = functools.reduce(getattr, path, torch.backends), key()
    before = getattr(holder, attribute)
    try:
        setattr(holder, attribute, SWITCHES[name])
        assert key() != usual
    finally:
        setattr(holder, attribute, before)
    assert key() == usual


@pytest.mark.parametrize(
    ("switch", "usual"),
    [
        (torch.backends.cuda.enable_flash_sdp, True),
        (torch.backends.cuda.enable_math_sdp, True),
        (torch.backends.mha.set_fastpath_enabled, True),
        (torch.set_flush_denormal, False),
    ],
)
def test_a_switch_that_a_function_sets_counts(switch, usual):
    before = key()
    try:
        switch(not usual)
        assert key() != before
    finally:
        switch(usual)
    assert key() == before


def test_defaults_add_nothing_and_the_older_interface_adds_one_part():
    from underlay_diskcache._libraries.torch import modes

    assert modes(bool) == {}
    try:
        for precision in ("high", "medium"):
            torch.set_float32_matmul_precision(precision)
            assert modes(bool) == {"the precision of matmul": precision}
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_call_on_the_meta_device_is_not_served_outside_it():
    device = memoize(lambda: torch.empty(1).device.type)
    with torch.device("meta"):
        assert device() == "meta"
        with torch.device("cpu"):
            assert device() == "cpu"
    assert device() == "cpu"

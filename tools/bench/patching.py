"""What a call costs once it is patched. The goal of 1 / 1.05 is "no more", within the noise."""

import functools
from types import ModuleType
from unittest import mock

from underlay_patching import patch

from .harness import Row, race


def _layer():
    """A new class each time, so that no contender shares another's inline caches."""

    class Layer:
        def forward(self, x, scale=2):
            return x * scale

    return Layer


def _replacement():
    return lambda self, x, scale=2: scale * x


def _race(**layers):
    assert {layer.forward(21) for layer in layers.values()} == {42}
    calls = [f"{name}.forward(21)" for name in layers]
    return dict(zip(layers, race(*calls, namespace=dict(layers)), strict=True))


def bench_method():
    ours, plain, wrapped, mocked = (_layer() for _ in range(4))
    inner = _replacement()
    wrapped.forward = functools.wraps(inner)(lambda *args, **kwargs: inner(*args, **kwargs))
    checked_mock = mock.patch.object(mocked, "forward", autospec=True, side_effect=inner)
    with patch(ours, "forward", _replacement()), checked_mock as recorder:
        cost = _race(ours=ours(), plain=plain(), wrapped=wrapped())
        # Apart, as the calls that a mock records would set off the collector in others' turns.
        layers = {"ours": ours(), "mocked": mocked()}
        assert layers["mocked"].forward(21) == 42
        calls = "ours.forward(21)", "mocked.forward(21)"
        beside_mock = race(*calls, namespace=layers, between=recorder.reset_mock)
    work = "call a patched method"
    yield Row(work, "an unpatched method", cost["ours"], cost["plain"], goal=1 / 1.05)
    yield Row(work, "a forwarding wrapper", cost["ours"], cost["wrapped"])
    yield Row(work, "mock.patch with autospec", *beside_mock)


def bench_function():
    ours, plain = ModuleType("ours"), ModuleType("plain")
    ours.forward, plain.forward = (lambda x, scale=2: x * scale), (lambda x, scale=2: x * scale)
    with patch(ours, "forward", lambda x, scale=2: scale * x):
        cost = _race(ours=ours, plain=plain)
    yield Row("call a patched function", "an unpatched one", *cost.values(), goal=1 / 1.05)


def bench_instance():
    ours, plain = _layer()(), _layer()()
    with patch(ours, "forward", _replacement()):
        cost = _race(ours=ours, plain=plain)
    work = "call a method patched on one instance"
    yield Row(work, "an unpatched method", *cost.values(), goal=1 / 1.05)

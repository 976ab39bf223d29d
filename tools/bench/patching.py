"""What patching costs, and a patched call. A goal of 1 / 1.05 is "no more", within the noise."""

import functools
import statistics
import sys
import time
from types import ModuleType
from unittest import mock

from underlay_patching import PatchSet, patch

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


def _applying(count, kind, together):
    """The seconds that it takes to apply `count` patches to a new module's functions or classes."""
    module = sys.modules["bench_target"] = ModuleType("bench_target")
    form = {"functions": "def f{}(x): return 0", "methods": "class f{}:\n def f(x): return 0"}[kind]
    exec("\n".join(map(form.format, range(count))), vars(module))
    names = [f"f{index}" for index in range(count)]
    places = [(module, n) if kind == "functions" else (vars(module)[n], "f") for n in names]
    patches = PatchSet("bench")
    for place in places:
        patches.add(*place, lambda x: 1)
    start = time.perf_counter()
    handles = [patches.apply()] if together else [patch(*place, lambda x: 1) for place in places]
    seconds = time.perf_counter() - start
    assert all(getattr(*place)(0) == 1 for place in places)
    for handle in reversed(handles):
        handle.undo()
    del sys.modules["bench_target"]
    return seconds


def bench_many():
    for kind in "functions", "methods":
        for together, how in (True, "as a set"), (False, "one by one"):
            runs = [[_applying(count, kind, together) for count in (1000, 100)] for _ in range(3)]
            costs = map(statistics.median, zip(*runs, strict=True))
            yield Row(f"patch 1,000 {kind} {how}", "100 of them", *costs, goal=1 / 12)


def bench_with_transformers():
    from accelerate.hooks import attach_align_device_hook
    from torch.nn import functional
    from transformers.loss import loss_utils
    from transformers.models.llama import modeling_llama as llama

    sizes = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 128}
    model = llama.LlamaForCausalLM(
        llama.LlamaConfig(**sizes, num_attention_heads=4, num_hidden_layers=4)
    )
    attach_align_device_hook(model, execution_device="cpu")

    def apply(*arguments, running):
        samples = []
        for _ in range(7):
            start = time.perf_counter()
            with patch(*arguments) as handle:
                samples.append(time.perf_counter() - start)
                assert running() is handle.replacement
        return statistics.median(samples)

    def loss(logits, labels, *args, **kwargs):
        return functional.cross_entropy(logits, labels)

    def norm(self, hidden_states):
        return functional.rms_norm(hidden_states, self.weight.shape, self.weight)

    hooked = model.model.norm
    costs = {
        "a loss in a registry": apply(
            loss_utils, "ForCausalLMLoss", loss, running=lambda: model.loss_function
        ),
        "a hooked forward": apply(
            type(hooked), "forward", norm, running=lambda: hooked._old_forward.__func__
        ),
    }
    for work, cost in costs.items():
        yield Row(f"patch {work}, with a Llama loaded", "its budget", cost, 0.05, goal=1)

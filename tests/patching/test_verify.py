import asyncio
import collections
import copy
import functools
import random
import threading
import time
import types
import weakref

import numpy as np
import pytest

from underlay_patching import PatchError, PatchSet, active_patches, patch, patch_item

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


def verify(original, replacement, *args, backward=False, **options):
    """Verify one call of a function, and return its result and the patch's report."""
    target = types.SimpleNamespace(f=original)
    with patch(target, "f", replacement, force=True) as p, p.verify(**options) as report:
        result = target.f(*args)
        if backward:
            result.sum().backward()
    assert target.f is original
    return result, report.patches[0]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.steps, self.seen = nn.Linear(4, 4), nn.BatchNorm1d(4), 0, []

    def forward(self, x):
        self.steps += 1
        self.seen.append(len(x))
        return F.dropout(self.norm(self.linear(x)), 0.5) + random.random() + np.random.rand()


def fused(self, x):
    self.steps, self.kept = self.steps + 1, "its own"
    self.seen += [len(x)]
    hidden = torch.addmm(self.linear.bias, x, self.linear.weight.T)
    return F.dropout(self.norm(hidden), 0.5) + random.random() + np.random.rand()


def test_the_program_goes_on_as_if_only_the_replacement_had_run():
    def train(block):
        for seed in torch.manual_seed, random.seed, np.random.seed:
            seed(0)
        model, x, hooked = Block(), torch.randn(8, 4, requires_grad=True), []
        model.norm.register_forward_hook(lambda *_: hooked.append("forward"))
        model.linear.weight.register_hook(lambda _: hooked.append("gradient"))
        with block as report:
            for _ in range(5):
                model(x).square().sum().backward()
        tensors = [x.grad, *model.state_dict().values(), *(p.grad for p in model.parameters())]
        others = model.steps, model.seen, hooked, random.random(), np.random.rand()
        return report, [*tensors, torch.rand(1)], others

    patches = PatchSet("fused")
    patches.add(Block, "forward", fused)
    (report, *verified), (_, *plain) = train(patches.verify()), train(patches)
    torch.testing.assert_close(verified[0], plain[0], rtol=0, atol=0)
    assert verified[1] == plain[1] and not patches.patches
    (found,) = report.patches
    assert (found.calls, found.compared) == (5, 3) and found.seconds > 0 < found.original_seconds
    assert "Block.forward: ok\n    5 calls, 3 compared; largest error: outputs" in str(report)


def test_state_in_globals_closures_and_generators_is_updated_once(modules):
    lib = modules(
        lib="import torch\nSTEPS, MEAN = 0, torch.zeros(2)\n"
        "def count():\n global STEPS\n STEPS += 1\n"
        "def f(x, rng):\n count()\n MEAN.add_(x)\n return torch.rand(2, generator=rng) + STEPS"
    )("lib")
    rng, calls = torch.Generator().manual_seed(0), []
    with patch(lib, "f", lambda x, rng: calls.append(x) or p.original(x, rng)) as p, p.verify():
        result = lib.f(torch.ones(2), rng)
    assert (lib.STEPS, lib.MEAN.tolist(), len(calls)) == (1, [1, 1], 1)
    assert torch.equal(result, torch.rand(2, generator=torch.Generator().manual_seed(0)) + 1)


def test_the_error_names_the_call_the_tensor_and_the_size():
    table = {"square": lambda x: x * x}
    with (
        pytest.raises(PatchError, match=r"on call 2, the gradient of x differs: by up to 1\.5, "),
        patch_item(table, "square", lambda x: x * x.detach()) as p,
        p.verify() as report,
    ):
        table["square"](torch.tensor(2.0))
        table["square"](torch.tensor(2.0, requires_grad=True))
    assert not report and report.patches[0].gradient_error == 1.5


def test_a_later_call_of_another_kind_is_compared():
    target = types.SimpleNamespace(f=lambda x, mask=None: x if mask is None else x * mask)
    with (
        pytest.raises(PatchError, match="on call 21"),
        patch(target, "f", lambda x, mask=None: x) as p,
        p.verify(),
    ):
        for mask in [None] * 20 + [torch.zeros(2)]:
            target.f(torch.ones(2), mask)


def test_afterwards_the_replacement_itself_is_back_or_the_patch_is_undone_again():
    target = types.SimpleNamespace(f=abs)
    handle = patch(target, "f", lambda x, /: handle.original(x))
    before = active_patches()
    with pytest.raises(KeyError), handle.verify():
        kept = target.f
        assert active_patches() is before
        raise KeyError
    assert target.f is handle.replacement and kept(-1) == 1
    with pytest.raises(PatchError, match="it never ran"), handle.verify():
        pass
    handle.undo()
    with handle.verify():
        assert target.f(-1) == 1 and handle.state == "active"
    assert target.f is abs and handle.state == "undone"


def test_a_patch_beneath_or_within_another_is_judged_alone(modules):
    lib = modules(lib="def inner(x): return x + 1\ndef outer(x): return 2 * inner(x)")("lib")
    patches = PatchSet("nested")
    patches.add(lib, "outer", lambda x: lib.inner(x) + lib.inner(x))
    patches.add(lib, "inner", lambda x: x + 2)
    with pytest.raises(PatchError), patches, patch(lib, "inner", lambda x: top.original(x)) as top:  # noqa: SIM117
        with patches.verify() as report:
            assert lib.outer(1) == 6
    assert [(each.ok, each.calls) for each in report.patches] == [(True, 1), (False, 2)]


Slotted = type("Slotted", (), {"__slots__": ("total",)})
X = torch.arange(6.0).view(2, 3)


@pytest.mark.parametrize(
    ("original", "replacement", "argument", "text"),
    [
        (lambda x: x * 2, lambda x: x.mul_(2), X.clone(), "it changes x, which the original"),
        (lambda x: x.mul_(2), lambda x: x * 2, X.clone(), "x differs after the call"),
        (lambda x: x * 2, lambda x: np.multiply(x, 2, out=x), np.ones(2), "it changes x"),
        (lambda x: x.append(1), lambda x: None, collections.deque(), r"x\[0\] differs after"),
        (lambda x: x.add(1), lambda x: x.add(2), set(), "differs after"),
        (lambda x: x.extend(b"a"), lambda x: None, bytearray(), "differs after"),
        (lambda x: setattr(x, "total", 1), lambda x: None, Slotted(), r"x\.total differs"),
        (lambda x: x + 0, lambda x: x.as_strided((3, 2), (2, 1)) + 0, X.T, "results differ"),
        (lambda x: x, lambda x: x.half(), X, r"expected float32\[2, 3\], got float16"),
        (lambda x: x.argmax(0), lambda x: x.argmin(0), X, "3 of 3 elements differ"),
        (lambda x: x / x.clamp(min=1), lambda x: x / x, X, "NaN or infinite"),
        (lambda x: x * 1e-9, lambda x: x * 2e-9, X, "results differ"),
        (lambda x: (x + 4e4).half(), lambda x: (x + 7e4).half(), X, "NaN or infinite"),
        (lambda x: x + torch.randn(3) / 100, lambda x: x + torch.randn(3) / 90, X, "differ"),
        (lambda x: (x, x), lambda x: (x, None), X, r"output\[1\]"),
        (lambda x: x[9], lambda x: x, X, "the original raises IndexError"),
        (sum, sum, (n for n in range(3)), "a generator cannot be read by both"),
    ],
)
def test_a_difference_is_found(original, replacement, argument, text):
    with pytest.raises(PatchError, match=text):
        verify(original, replacement, argument)


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda x: x.relu_(), X.clone().requires_grad_() - 2),
        (lambda x: x.sum(0), X.clone().requires_grad_()[:1].expand(4, 3)),
        (lambda x: x.log() - (x - 1).sqrt(), X),
        (lambda x: x @ X.T, X.to_sparse()),
        (lambda x: x * 2, X.to("meta")),
        (lambda x: torch.fft.fft(x), X.clone().requires_grad_()),
        (lambda x: x[:0], X.clone().requires_grad_()),
        (lambda x: x.normal(), np.random.default_rng(0)),
        (lambda x: next(x), iter([1, 2])),
        (lambda x: x.update({time.perf_counter(): weakref.ref(Block())}), {}),
        (lambda x: x(X)[0], nn.LSTM(3, 2)),
        (lambda x: x.locked(), threading.Lock()),
        (lambda x: copy.deepcopy(x), nn.Linear(2, 2)),
    ],
)
def test_a_function_agrees_with_itself(function, argument):
    assert verify(function, lambda x: function(x), argument)[1].compared == 1


def test_tolerances_can_be_given():
    arguments = F.gelu, lambda x: F.gelu(x, approximate="tanh"), X.clone().requires_grad_()
    with pytest.raises(PatchError):
        verify(*arguments)
    assert 1e-4 < verify(*arguments, rtol=0, atol=1e-2)[1].output_error < 1e-3
    with pytest.raises(PatchError):
        verify(lambda x: x + 1, lambda x: x + 1 + 2e-7, X, rtol=0, atol=0)
    with pytest.raises(ValueError, match="rtol must be"):
        verify(*arguments, rtol=-1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_results_are_judged_against_float32(dtype):
    def rough(x):
        return sum(x.unbind())

    def exact(x):
        return x.float().sum(0).to(x.dtype)

    x = torch.rand(300, 64, generator=torch.Generator().manual_seed(0)).to(dtype)
    assert verify(rough, exact, x)[1].output_error > 3 * torch.finfo(dtype).eps * 150
    with pytest.raises(PatchError):
        verify(exact, rough, x)
    with pytest.raises(PatchError):
        verify(exact, lambda x: exact(x) * 1.02, x)


def test_a_kernel_that_does_not_overflow_where_the_original_does_passes():
    x = torch.full((4,), 300.0).half()
    result, _ = verify(lambda x: (x * x).sqrt(), lambda x: x.abs(), x)
    assert result.isfinite().all()


def test_a_fused_backward_that_adds_to_grad_itself_adds_once():
    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.saved = x, weight
            return x * weight

        @staticmethod
        def backward(ctx, grad):
            x, weight = ctx.saved
            weight.grad = grad * x + (0 if weight.grad is None else weight.grad)
            return grad * weight, None

    weight = nn.Parameter(torch.ones(3))
    verify(torch.mul, Fused.apply, X[1].clone().requires_grad_(), weight, backward=True)
    assert weight.grad.tolist() == [3, 4, 5]


@pytest.mark.parametrize("factor", [1, 2])
def test_a_class_or_a_module_that_replaces_another_is_judged_by_its_forward(modules, factor):
    source = "import torch\nclass Scale(torch.nn.Linear): ...\ndef make(): return Scale(3, 3)"
    lib = modules(lib=source)("lib")

    class Fast(lib.Scale):
        def forward(self, input):
            weight = factor * self.weight - (factor - 1) * self.weight.detach()
            return input @ weight.T + self.bias

    model, child = nn.Sequential(lib.make()), Fast(3, 3)
    child.load_state_dict(model[0].state_dict())
    for arguments, run in (
        ((lib, "Scale", Fast), lambda: lib.make()(X)),
        ((model, "0", child), lambda: model(X)),
    ):
        patches = PatchSet("modules")
        patches.add(*arguments)
        try:
            with patches.verify():
                assert isinstance(lib.Scale, type) and run().requires_grad
        except PatchError as error:
            assert factor == 2 and "weight differs" in str(error)
        else:
            assert factor == 1
    assert "forward" not in vars(child)


def test_properties_and_coroutines_are_verified():
    class Thing:
        size = property(lambda self: 2)

        async def fetch(self):
            return 1

    async def fetch(self):
        return 3

    patches = PatchSet("kinds")
    patches.add(Thing, "size", lambda self: 1 + 1)
    patches.add(Thing, "fetch", fetch)
    with pytest.raises(PatchError, match="expected 1, got 3"), patches.verify() as report:
        assert (Thing().size, asyncio.run(Thing().fetch())) == (2, 3)
    assert [each.ok for each in report.patches] == [True, False]


def test_inference_mode_and_a_compiled_model_are_verified():
    model = nn.Sequential(nn.Linear(3, 3), nn.Softsign())
    with patch(nn.Softsign, "forward", lambda self, input: input / (1 + input.abs())) as p:
        for run in torch.inference_mode()(model), torch.compile(model, backend="eager"):
            with p.verify() as report:
                run(X)
            assert report.patches[0].compared == 1


def test_examples_take_tolerances_and_may_be_made_when_they_are_needed():
    target, made, patches = types.SimpleNamespace(f=lambda x: x * x), [], PatchSet("lazy")

    def examples():
        made.append(torch.ones(2, requires_grad=True))
        return [((made[-1],), {})]

    patches.add(target, "f", lambda x: x * x * 1.001, examples=examples, rtol=1e-2)
    assert not made and patches.check().ok and made[0].grad is None
    for wrong, text in (
        (lambda x: x * x.detach(), "gradient of x"),
        (lambda x: x * x * 1.001, "differ"),
    ):
        with pytest.raises(PatchError, match=text):
            patch(target, "f", wrong, examples=examples)
    for broken, text in (lambda: 1 / 0, "examples raises ZeroDivisionError"), (list, "gave none"):
        with pytest.raises(PatchError, match=text):
            patch(target, "f", lambda x: x * x, examples=broken)


def test_a_lightning_step_that_logs_is_verified_and_trains_the_same():
    lightning = pytest.importorskip("lightning")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(3, 1)

        def training_step(self, batch):
            self.log("loss", loss := self.layer(batch).square().mean(), on_epoch=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    def step(self, batch):
        self.log("loss", loss := self.layer(batch).norm() ** 2 / len(batch), on_epoch=True)
        return loss

    def fit(block):
        torch.manual_seed(0)
        model, quiet = Model(), {"enable_checkpointing": False, "enable_progress_bar": False}
        trainer = lightning.Trainer(max_epochs=1, logger=False, accelerator="cpu", **quiet)
        with block:
            trainer.fit(model, torch.utils.data.DataLoader(torch.randn(16, 3), 4, shuffle=True))
        return [*model.parameters(), trainer.callback_metrics["loss_epoch"]]

    patches = PatchSet("step")
    patches.add(Model, "training_step", step)
    torch.testing.assert_close(fit(patches.verify()), fit(patches), rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_both_versions_draw_the_same_numbers_on_a_gpu():
    x = torch.ones(64, device="cuda", requires_grad=True)
    torch.manual_seed(0)
    result, _ = verify(F.dropout, lambda x: F.dropout(x), x, backward=True)
    torch.manual_seed(0)
    assert torch.equal(result, F.dropout(x))


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.tables, self.log = None, {}, []

    def forward(self, x):
        return x * 2

    @functools.cached_property
    def size(self):
        return 2


def keeps_tables(self, x):
    self.table = self.tables[x.shape] = torch.tensor(2)
    self.register_buffer("two", self.table, persistent=False)
    return x * self.two


def tracked(*values):
    return torch.tensor(values, requires_grad=True)


class Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2


def shares(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


@pytest.mark.parametrize(
    ("original", "replacement", "args"),
    [
        (lambda x: x.softmax(-1).sum(-1) - 1, lambda x: shares(x).sum(-1) - 1, [X / 7]),
        (lambda x: x.softmax(-1).sum(-1), lambda x: shares(x).sum(-1), [tracked(0.3, -1.1, 2.0)]),
        (lambda x: x - x, lambda x: (x + 0.1) - 0.1 - x, [X / 7]),
        (torch.expm1, lambda x: x.exp() - 1, [X / 1000]),
        (F.relu, lambda x: x.clamp(min=0), [tracked(-1.0, 0.0, 1.0)]),
        (lambda x: x.max(0).values, lambda x: x.amax(0), [tracked(1.0, 1.0, 1.0)]),
        (Forward.apply, lambda x: x + x, [tracked(1.0)]),
        (Rotary.forward, keeps_tables, [Rotary(), X]),
        (lambda layer: layer.size, lambda layer: 2, [Rotary()]),
        (lambda x: dict.fromkeys(x, 0), lambda x: {int(key): 0 for key in x}, [np.arange(3)]),
        (lambda: {1, 2}, lambda: frozenset({2, 1}), []),
    ],
)
def test_a_correct_replacement_passes_on_an_example(original, replacement, args):
    target = types.SimpleNamespace(f=original)
    assert patch(target, "f", replacement, examples=[(args, {})], force=True).state == "active"


def softplus(x):
    return x.clamp(min=0) + (-x.abs()).exp().log1p()


@pytest.mark.parametrize(
    ("original", "replacement", "argument", "text"),
    [
        (F.softplus, softplus, tracked(0.0), "gradient of"),
        (F.relu, lambda x: x + (x.relu() - x).detach(), tracked(-1.0, 0.0), "gradient of"),
        (F.relu, lambda x: x.detach().relu(), tracked(1.0), r"under torch\.no_grad"),
        (lambda m: m.log.append(1), lambda m: m.log.extend([1, 1]), Rotary(), r"m\.log\[1\]"),
        (lambda m: setattr(m, "log", None), lambda m: None, Rotary(), r"m\.log differs"),
        (lambda m: setattr(m, "table", 1), lambda m: None, Rotary(), r"m\.table differs"),
        (lambda cache: None, lambda cache: cache.update(key=1), {}, "only the replacement"),
    ],
)
def test_what_only_resembles_a_kink_or_a_cache_is_a_difference(
    original, replacement, argument, text
):
    with pytest.raises(PatchError, match=text):
        verify(original, replacement, argument)


def test_a_lazy_module_is_initialised_by_the_real_call_alone():
    layer = nn.LazyLinear(4)
    result, _ = verify(lambda m, x: m(x), lambda m, x: m(x) + 0, layer, X)
    assert type(layer) is nn.Linear and torch.equal(result, layer(X))


def test_a_library_sees_its_own_marks_on_a_replacement_that_is_verified():
    class Optimizer(torch.optim.SGD):
        def step(self, closure=None): ...

    Optimizer([nn.Parameter(X)])  # which wraps `step`, unless it is marked as wrapped
    original = Optimizer.step
    with patch(Optimizer, "step", functools.wraps(original)(lambda *a, **k: None)) as p, p.verify():
        Optimizer([nn.Parameter(X)]).step()
    assert Optimizer.step is original

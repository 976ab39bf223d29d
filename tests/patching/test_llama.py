"""The example's patch set, on whichever release of transformers is installed."""

import importlib
import inspect
import pickle

import pytest

from tests.support import ROOT, run_python
from underlay_patching import PatchError, PatchSet, PatchWarning, check, import_first, patch

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")
F = torch.nn.functional

FOLDER = ROOT / "docs/examples/llama"
CACHE_NAMES = {
    "attention_4_53": "past_key_value",
    "attention_4_57": "past_key_values",
    "attention_5": "cache",
}


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(FOLDER)
        return importlib.import_module("llama_patches")


@pytest.fixture
def stale(example):
    present = inspect.signature(inspect.unwrap(example.llama.LlamaAttention.forward)).parameters
    found = [f for f in example.ATTENTION if CACHE_NAMES[f.__name__] not in present]
    assert len(found) == 2
    return found


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("options", [{}, {"use_cache": False}, {"cache_implementation": "static"}])
def test_generated_tokens_equal_the_unpatched_ones(example, attention, options):
    model = example.tiny_model(attention)
    expected = example.generate(model, **options)
    assert len(set(expected[0])) > 4
    with example.patches as patches:
        layer = model.model.layers[0]
        running = [
            getattr(part, "_old_forward", part.forward).__func__
            for part in (layer.self_attn, layer.mlp, model.model.norm)
        ]
        running += [example.llama.ALL_ATTENTION_FUNCTIONS["sdpa"], model.loss_function]
        assert running == [handle.replacement for handle in patches.patches]
        assert example.generate(model, **options) == expected


def test_gradients_equal_the_unpatched_ones(example):
    model, tokens = example.tiny_model(), torch.arange(1, 13).view(2, 6)

    def gradients():
        return torch.autograd.grad(model(tokens, labels=tokens).loss, list(model.parameters()))

    expected = gradients()
    with example.patches:
        torch.testing.assert_close(gradients(), expected, rtol=1e-3, atol=1e-5)


def test_each_stale_variant_is_refused_with_a_call(example, stale):
    attention = example.patches.check().targets[0]
    assert {v.name for v in attention.variants if not v.ok} == {f.__name__ for f in stale}
    assert all(v.ok or v.call.startswith("forward(<self>") for v in attention.variants)
    assert attention.notes == ()
    for variant in stale:
        with pytest.raises(PatchError, match="looks like a rename"):
            patch(example.llama.LlamaAttention, "forward", variant)


def test_a_stale_variant_forced_in_silently_generates_other_tokens(example, stale):
    model = example.tiny_model()
    prompt = torch.tensor([[8, 200, 31, 4, 77]])
    expected = model.generate(prompt, max_new_tokens=8).tolist()
    for variant in stale:
        with patch(example.llama.LlamaAttention, "forward", inspect.unwrap(variant), force=True):
            assert model.generate(prompt, max_new_tokens=8).tolist() != expected


def test_the_set_pickles_while_applied(example):
    with example.patches:
        copy = pickle.loads(pickle.dumps(example.patches))
    with copy:
        assert example.llama.LlamaMLP.forward is example.mlp


def test_the_lazy_top_level_module_is_patched_and_left_as_it_was():
    home = transformers.trainer_utils
    original, before = home.set_seed, "set_seed" in vars(transformers)
    with patch(transformers, "set_seed", lambda *args, **kwargs: "patched"):
        assert transformers.set_seed(0) == home.set_seed(0) == "patched"
    assert ("set_seed" in vars(transformers)) == before
    assert transformers.set_seed is home.set_seed is original


def test_keywords_hidden_by_the_real_decorators_are_warned_of():
    from transformers.utils import can_return_tuple
    from transformers.utils.deprecation import deprecate_kwarg

    class Model:
        @can_return_tuple
        @deprecate_kwarg("old", new_name="new", version="99")
        def forward(self, new=None): ...

    with pytest.warns(PatchWarning, match="'old'") as caught:
        patch(Model, "forward", lambda self, new=None: None).undo()
    if not transformers.__version__.startswith("4.53."):  # there, it only reads the keyword
        assert "'return_dict'" in str(caught[0].message)


def test_the_library_passes_the_strict_check_against_itself_in_another_model(example):
    mistral = import_first("transformers.models.mistral.modeling_mistral:MistralRMSNorm")
    assert check(example.llama.LlamaRMSNorm.forward, mistral.forward, annotations=True)
    assert import_first("transformers:NoSuchCache", "transformers:Cache") is transformers.Cache


def test_the_example_runs_as_a_script():
    output = run_python("-W", "error::UserWarning:__main__", "llama_patches.py", cwd=FOLDER).stdout
    assert "llama: 5 of 5 patches fit" in output and "llama: 5 of 5 patches verified" in output
    assert "The same tokens" in output


@pytest.mark.parametrize("mode", ["float32", "bfloat16", "autocast", "checkpoint", "reentrant"])
def test_the_set_is_verified_on_a_hooked_model_which_trains_as_if_it_were_not(example, mode):
    def step(block):
        model = example.tiny_model(
            dtype=getattr(torch, mode, 0) if "float" in mode else torch.float32
        )
        assert hasattr(model.model.norm, "_old_forward")
        if mode in ("checkpoint", "reentrant"):
            model.train().gradient_checkpointing_enable({"use_reentrant": mode == "reentrant"})
        with block as report, torch.autocast("cpu", enabled=mode == "autocast"):
            loss = example.training_step(model)
        return report, [loss, *(parameter.grad for parameter in model.parameters())]

    report, verified = step(example.patches.verify(calls=1))
    assert all(each.compared and each.gradient_error is not None for each in report.patches)
    torch.testing.assert_close(verified, step(example.patches)[1], rtol=0, atol=0)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_verifying_generation_updates_the_cache_once(example, cache):
    model, options = example.tiny_model(), {"cache_implementation": cache}
    expected = example.generate(model, **options)
    with (
        patch(example.llama.LlamaAttention, "forward", example.ATTENTION) as p,
        p.verify(calls=1) as report,
    ):
        assert example.generate(model, **options) == expected
    assert report.patches[0].calls == 24 and 2 <= report.patches[0].compared <= 4


def rms_norm(formula):
    def forward(self, hidden_states):
        normed = formula(hidden_states.float(), self.variance_epsilon)
        return self.weight * normed.to(hidden_states.dtype)

    return "LlamaRMSNorm", forward


def variance(x):
    return x.square().mean(-1, keepdim=True)


def swiglu(formula):
    return "LlamaMLP", lambda self, x: self.down_proj(formula(self.gate_proj(x), self.up_proj(x)))


def kernel(scale=1.0, masked=True, repeat=torch.repeat_interleave):
    def attend(module, query, key, value, attention_mask, *args, scaling=None, **kwargs):
        key, value = (repeat(each, 2, 1) for each in (key, value))
        scores = query @ key.mT * (scaling * scale)
        mask = attention_mask if masked else torch.ones(6, 6, dtype=torch.bool).tril()
        scores = scores.where(mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
        weights = scores.softmax(-1, dtype=torch.float32).to(query.dtype)
        return (weights @ value).transpose(1, 2), None

    return "sdpa", attend


def loss(formula):
    def compute(logits, labels, vocab_size, *args, **kwargs):
        return formula(logits[:, :-1].flatten(0, 1).float(), labels[:, 1:].flatten())

    return "loss", compute


class Silu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, derivative):
        ctx.x, ctx.derivative = x.float(), derivative
        return F.silu(x)

    @staticmethod
    def backward(ctx, grad):
        return ctx.derivative(grad, ctx.x, ctx.x.sigmoid()).to(grad.dtype), None


class ForgetsItsGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        return value.clone()

    @staticmethod
    def backward(ctx, grad):
        return torch.ones_like(grad)


def overwrites(self, hidden_states):
    normed = F.rms_norm(hidden_states.clone(), (64,), self.weight, self.variance_epsilon)
    hidden_states.data.copy_(normed)
    return normed


def cacheless(example):
    def forward(self, hidden_states, position_embeddings, attention_mask, **kwargs):
        return example.attend(self, hidden_states, position_embeddings, attention_mask, None, {})

    return "LlamaAttention", forward


def verified(example, variant, dtype):
    place, replacement = variant(example) if callable(variant) else variant
    patches = PatchSet("planted")
    if place in ("sdpa", "flex_attention"):
        patches.add_item(example.llama.ALL_ATTENTION_FUNCTIONS, place, replacement, force=True)
    elif place == "loss":
        patches.add(example.loss_utils, "ForCausalLMLoss", replacement)
    else:
        patches.add(getattr(example.llama, place), "forward", replacement, force=True)
    model = example.tiny_model(dtype=dtype)
    with patches.verify(calls=2) as report:
        example.training_step(model)
    return report


OUTPUT, GRADIENT = "the results differ: at output", "the gradient of"
# Each with what the error must say, and whether it is large enough to show in bfloat16.
MISTAKES = {
    "no epsilon": (rms_norm(lambda x, eps: x * variance(x).rsqrt()), OUTPUT, True),
    "epsilon outside the root": (rms_norm(lambda x, eps: x / (variance(x).sqrt() + eps)), "", True),
    "another epsilon": (rms_norm(lambda x, eps: x * (variance(x) + 1e-5).rsqrt()), "call 1", True),
    "detached variance": (
        rms_norm(lambda x, eps: x * (variance(x) + eps).rsqrt().detach()),
        f"{GRADIENT} hidden_states differs",
        True,
    ),
    "centred": (rms_norm(lambda x, eps: F.layer_norm(x, (64,), eps=eps)), OUTPUT, True),
    "weight left out": (
        ("LlamaRMSNorm", lambda self, x: F.rms_norm(x.float(), (64,), eps=1e-6).to(x.dtype)),
        f"{GRADIENT} self.weight is missing",
        True,
    ),
    "input overwritten": (("LlamaRMSNorm", overwrites), "it changes hidden_states", True),
    "gate and up swapped": (swiglu(lambda gate, up: F.silu(up) * gate), OUTPUT, True),
    "gelu for silu": (swiglu(lambda gate, up: F.gelu(gate) * up), OUTPUT, True),
    "computed in half": (swiglu(lambda g, up: (F.silu(g) * up).half().to(g.dtype)), OUTPUT, False),
    "a term of the derivative lost": (
        swiglu(lambda gate, up: Silu.apply(gate, lambda g, x, s: g * s) * up),
        f"{GRADIENT} self.gate_proj.weight differs",
        True,
    ),
    "wrong scale": (kernel(scale=0.9), OUTPUT, True),
    "slightly wrong scale": (kernel(scale=1.001), OUTPUT, False),
    "mask ignored": (kernel(masked=False), OUTPUT, True),
    "heads tiled": (kernel(repeat=lambda x, n, _: x.repeat(1, n, 1, 1)), OUTPUT, True),
    "never runs": (("flex_attention", kernel()[1]), "it never ran", True),
    "cache not updated": (cacheless, "differs after the call", True),
    "padding counted": (
        loss(lambda x, y: F.cross_entropy(x, y, reduction="none").mean()),
        OUTPUT,
        True,
    ),
    "label smoothing": (
        loss(lambda x, y: F.cross_entropy(x, y, label_smoothing=0.01)),
        OUTPUT,
        True,
    ),
    "incoming gradient ignored": (
        loss(lambda x, y: ForgetsItsGradient.apply(F.cross_entropy(x, y))),
        f"{GRADIENT} logits differs",
        True,
    ),
}
CORRECT = {
    "division": rms_norm(lambda x, eps: x / (variance(x) + eps).sqrt()),
    "fused norm": ("LlamaRMSNorm", lambda self, x: F.rms_norm(x, (64,), self.weight, 1e-6)),
    "norm in its own type": (
        "LlamaRMSNorm",
        lambda s, x: x * (variance(x) + 1e-6).rsqrt() * s.weight,
    ),
    "norm in double": rms_norm(lambda x, eps: x.double() * (variance(x.double()) + eps).rsqrt()),
    "sigmoid": swiglu(lambda gate, up: up * gate * gate.sigmoid()),
    "more exact swiglu": swiglu(lambda g, up: (F.silu(g.double()) * up.double()).to(g.dtype)),
    "own derivative": swiglu(
        lambda gate, up: Silu.apply(gate, lambda g, x, s: g * s * (1 + x * (1 - s))) * up
    ),
    "plain attention": kernel(),
    "sliced loss": loss(F.cross_entropy),
    "log softmax": loss(lambda x, y: F.nll_loss(x.softmax(-1).log(), y)),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_planted_mistake_is_caught(example, name):
    variant, text, shows_in_bfloat16 = MISTAKES[name]
    for dtype in [torch.float32] + [torch.bfloat16] * shows_in_bfloat16:
        with pytest.raises(PatchError, match="0 of 1 patches verified") as caught:
            verified(example, variant, dtype)
        assert text in str(caught.value)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_variant_passes(example, name, dtype):
    assert verified(example, CORRECT[name], dtype).patches[0].gradient_error is not None

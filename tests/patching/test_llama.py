"""The example's patch set, on whichever release of transformers is installed."""

import importlib
import inspect
import pickle

import pytest

from tests.support import ROOT, run_python
from underlay_patching import PatchError, PatchWarning, check, import_first, patch

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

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
        running = [part.forward.__func__ for part in (layer.self_attn, layer.mlp, model.model.norm)]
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
    output = run_python("llama_patches.py", cwd=FOLDER).stdout
    assert "llama: 3 of 3 patches fit" in output
    assert "The same tokens" in output

"""One set of patches for Llama that holds across releases of transformers.

python llama_patches.py                          # verify them on a training step and on generation
underlay patch check llama_patches:patches       # would they apply to what is installed?
"""

import torch
from accelerate.hooks import attach_align_device_hook
from torch.nn import functional as F
from transformers.loss import loss_utils
from transformers.models.llama import modeling_llama as llama
from transformers.utils.deprecation import deprecate_kwarg

from underlay_patching import PatchSet


def norm(self, hidden_states):
    wide = hidden_states.float()
    normed = F.rms_norm(wide, wide.shape[-1:], eps=self.variance_epsilon)
    return self.weight * normed.to(hidden_states.dtype)


def mlp(self, x):
    # In place, which saves one tensor of the intermediate size.
    return self.down_proj(self.up_proj(x).mul_(self.act_fn(self.gate_proj(x))))


def rotate(states, cos, sin):
    return torch.addcmul(states * cos.unsqueeze(1), llama.rotate_half(states), sin.unsqueeze(1))


def attend(self, hidden_states, position_embeddings, mask, cache, kwargs, /, *extra, **named):
    """The work, written once. Each variant below only says what its release calls things."""
    query, key, value = (
        project(hidden_states).unflatten(-1, (-1, self.head_dim)).transpose(1, 2)
        for project in (self.q_proj, self.k_proj, self.v_proj)
    )
    query, key = rotate(query, *position_embeddings), rotate(key, *position_embeddings)
    if cache is not None:
        key, value = cache.update(key, value, self.layer_idx, *extra, **named)
    kind = self.config._attn_implementation
    kernel = llama.ALL_ATTENTION_FUNCTIONS.get(kind, llama.eager_attention_forward)
    dropout = self.attention_dropout if self.training else 0.0
    output, weights = kernel(
        self, query, key, value, mask, dropout=dropout, scaling=self.scaling, **kwargs
    )
    return self.o_proj(output.flatten(-2)), weights


# A patch replaces the original's decorators too. This one keeps the older keyword working.
@deprecate_kwarg("past_key_values", new_name="cache", version="5.40.0")
def attention_5(
    self, hidden_states, position_embeddings=None, attention_mask=None, cache=None, **kwargs
):
    inputs = hidden_states, position_embeddings, attention_mask
    return attend(self, *inputs, cache, kwargs, kwargs=kwargs)


@deprecate_kwarg("past_key_value", new_name="past_key_values", version="4.58")
def attention_4_57(
    self,
    hidden_states,
    position_embeddings,
    attention_mask,
    past_key_values=None,
    cache_position=None,
    **kwargs,
):
    inputs = hidden_states, position_embeddings, attention_mask
    return attend(self, *inputs, past_key_values, kwargs, {"cache_position": cache_position})


def attention_4_53(
    self,
    hidden_states,
    position_embeddings,
    attention_mask,
    past_key_value=None,
    cache_position=None,
    **kwargs,
):
    inputs = hidden_states, position_embeddings, attention_mask
    return attend(self, *inputs, past_key_value, kwargs, {"cache_position": cache_position})


ATTENTION = [attention_5, attention_4_57, attention_4_53]


def attention_kernel(
    module,
    query,
    key,
    value,
    attention_mask,
    dropout=0.0,
    scaling=None,
    is_causal=None,
    *_,
    **kwargs,
):
    """Grouped-query attention in float32 that never repeats the keys and values."""
    length, groups = query.shape[2], query.shape[1] // key.shape[1]
    grouped = query.unflatten(1, (-1, groups)).float() * (scaling or query.shape[-1] ** -0.5)
    scores = (grouped @ key.float().unsqueeze(2).mT).flatten(1, 2)
    if attention_mask is not None:
        mask = attention_mask[..., : key.shape[2]]
        scores = scores.where(mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    elif length > 1 and (module.is_causal if is_causal is None else is_causal):
        scores = scores.where(torch.ones_like(scores[0, 0], dtype=torch.bool).tril(), -torch.inf)
    sees_any = scores.isfinite().any(-1, keepdim=True)  # a padding token may see nothing
    weights = F.dropout(scores.where(sees_any, 0).softmax(-1) * sees_any, dropout)
    output = (weights.unflatten(1, (-1, groups)) @ value.float().unsqueeze(2)).flatten(1, 2)
    dtype = output.dtype if torch.is_autocast_enabled(value.device.type) else value.dtype
    return output.transpose(1, 2).to(dtype), None


def causal_loss(
    logits, labels, vocab_size, num_items_in_batch=None, ignore_index=-100, shift_labels=None, **kw
):
    """Cross entropy that converts only the rows with a label to float32."""
    if shift_labels is None:
        logits, shift_labels = logits[..., :-1, :], labels[..., 1:]
    counted = shift_labels != ignore_index
    rows, targets = logits[counted].float(), shift_labels[counted]
    total = (rows.logsumexp(-1) - rows.gather(-1, targets[:, None])[:, 0]).sum()
    return total / (len(targets) if num_items_in_batch is None else num_items_in_batch)


def norm_examples():
    return [((llama.LlamaRMSNorm(8, eps=0.1), torch.randn(3, 8, requires_grad=True)), {})]


patches = PatchSet("llama")
patches.add(llama.LlamaAttention, "forward", ATTENTION, requires="transformers>=4.53")
# This signature has never changed, and would not if the formula did. So pin the body.
patches.add(llama.LlamaMLP, "forward", mlp, pin="d71d807ca864d239")
# Or have the two compared whenever the set is applied.
patches.add(llama.LlamaRMSNorm, "forward", norm, examples=norm_examples)
# Models call these two through registries: one entry of the first, and every entry of the second.
patches.add_item("transformers.modeling_utils:ALL_ATTENTION_FUNCTIONS", "sdpa", attention_kernel)
patches.add(loss_utils, "ForCausalLMLoss", causal_loss)


def tiny_model(attention="sdpa", dtype=torch.float32):
    torch.manual_seed(0)
    config = llama.LlamaConfig(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,
        pad_token_id=0,
        eos_token_id=None,
        attn_implementation=attention,
    )
    model = llama.LlamaForCausalLM(config).to(dtype).eval()
    attach_align_device_hook(model, execution_device="cpu")  # as `device_map` does
    return model


def training_step(model):
    tokens = torch.tensor([[5, 17, 99, 42, 0, 0], [8, 200, 31, 4, 77, 150]])
    labels = tokens.where(tokens != 0, -100)
    loss = model(tokens, attention_mask=tokens != 0, labels=labels).loss
    loss.backward()
    return loss.item()


def generate(model, **options):
    prompts = torch.tensor([[0, 0, 5, 17, 99], [8, 200, 31, 4, 77]])
    tokens = model.generate(prompts, attention_mask=prompts != 0, max_new_tokens=12, **options)
    return tokens[:, prompts.shape[1] :].tolist()


if __name__ == "__main__":
    print(patches.check())
    model = tiny_model()
    expected = generate(model)
    with patches.verify() as report:
        training_step(model)
        assert generate(model) == expected
    print(report)
    print("The same tokens with and without:", expected[0])

"""Hugging Face models and tokenizers, without where they came from or what using them leaves."""

from typing import Any

from .protocol import Describer, Fields, digest_buffers

_ORIGIN = frozenset({"name_or_path", "_name_or_path", "_commit_hash", "transformers_version"})
_MODEL_NOISE = _ORIGIN | {"warnings_issued", "_weight_conversions"}
_CONFIG_NOISE = _ORIGIN | {"_original_object_hash"}
_TOKENIZER_NOISE = _ORIGIN | {"deprecation_warnings", "init_kwargs", "files_loaded", "cache"}


def _without(fields: Fields, noise: frozenset[str]) -> Fields:
    return {name: part for name, part in fields.items() if name not in noise}


def _model(model: Any) -> Fields:
    from .torch.keys import describe_module  # Tokenizers work without torch.

    return _without(describe_module(model), _MODEL_NOISE)


def _config(config: Any) -> Fields:
    """All attributes, as `to_dict()` leaves out the attention implementation."""
    return _without(dict(sorted(vars(config).items())), _CONFIG_NOISE)


def _backend(tokenizer: Any) -> Fields:
    # The text opens with the truncation and the padding.
    text = tokenizer.to_str()
    start = max(0, text.find(',"added_tokens":['))
    return {
        "<pipeline>": digest_buffers([text[start:].encode()]),
        "encode_special_tokens": tokenizer.encode_special_tokens,
    }


def _bare_tokenizer(tokenizer: Any) -> Fields:
    return {**_backend(tokenizer), "padding": tokenizer.padding, "truncation": tokenizer.truncation}


def _tokenizer(tokenizer: Any) -> Fields:
    fields = {
        name: part
        for name, part in sorted(vars(tokenizer).items())
        if name not in _TOKENIZER_NOISE and not name.endswith("_file")
    }
    if type(fields.get("_tokenizer")).__module__ == "tokenizers":
        backend = fields.pop("_tokenizer")
        # Each call sets the backend's padding and truncation afresh, so they do not count here.
        # The backend has the vocabulary too, and in a fixed order.
        return _without(fields, frozenset({"_vocab", "_merges", "_vocab_scores"})) | _backend(
            backend
        )
    return fields


DESCRIBERS: dict[str, Describer] = {
    "transformers.PreTrainedModel": _model,
    "transformers.PreTrainedConfig": _config,
    "transformers.PretrainedConfig": _config,
    "transformers.GenerationConfig": _config,
    "transformers.PreTrainedTokenizerBase": _tokenizer,
    "tokenizers.Tokenizer": _bare_tokenizer,
}

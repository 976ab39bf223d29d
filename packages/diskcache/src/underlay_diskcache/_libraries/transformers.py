"""Hugging Face models and tokenizers, without where they came from or what using them leaves."""

from typing import Any

from .protocol import Describer, Fields, Noise, digest_buffers

_CONFIGS = (
    "transformers.PreTrainedConfig transformers.PretrainedConfig transformers.GenerationConfig"
)


def _config(config: Any) -> Fields:
    """All attributes, as `to_dict()` leaves out the attention implementation."""
    return dict(sorted(vars(config).items()))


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
    # It has loaded the files whose paths it keeps.
    fields = {n: part for n, part in sorted(vars(tokenizer).items()) if not n.endswith("_file")}
    if type(fields.get("_tokenizer")).__module__ == "tokenizers":
        # Each call sets the backend's padding and truncation afresh, so they do not count here.
        fields |= _backend(fields.pop("_tokenizer"))
        for name in ("_vocab", "_merges", "_vocab_scores"):  # It has these, in a fixed order.
            fields.pop(name, None)
    return fields


DESCRIBERS: dict[str, Describer] = {
    _CONFIGS: _config,
    "transformers.PreTrainedTokenizerBase": _tokenizer,
    "tokenizers.Tokenizer": _bare_tokenizer,
}

_ORIGIN = {
    "name_or_path _name_or_path _commit_hash transformers_version": "where it was loaded from"
}
NOISE: Noise = {
    "transformers.PreTrainedModel": {
        **_ORIGIN,
        "warnings_issued": "the warnings that it has given",
        "_weight_conversions": "how the checkpoint's names were mapped to its own",
    },
    _CONFIGS: {**_ORIGIN, "_original_object_hash": "a hash of the rest, which differs by process"},
    "transformers.PreTrainedTokenizerBase": {
        **_ORIGIN,
        "init_kwargs files_loaded": "what it was made from, with paths",
        "deprecation_warnings": "the warnings that it has given",
        "cache": "the words that it has split so far",
    },
    "transformers.Pipeline": {"call_count": "a count, for the advice to use a dataset"},
}

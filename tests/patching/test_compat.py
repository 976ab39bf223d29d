import inspect
from typing import List  # noqa: UP035

import pytest

import underlay_patching as up


@pytest.fixture
def Layer():
    class Layer:
        def forward(self, x: int, past_key_values=None, **kwargs):
            return "original"

        def _private_name_(self):
            return "original"

    return Layer


def typed(self, x: str, past_key_values=None, **kwargs):
    return "typed"


def singular(self, x, past_key_value=None, **kwargs):
    return "singular"


def anything(*args, **kwargs):
    return "anything"


def test_a_refusal_is_logged_from_the_callers_line_and_returned_as_a_flag(Layer, caplog):
    assert up.patch_function(Layer, "forward", typed) is False
    assert up.patch_function(Layer, "gone", typed) is False
    assert up.patch_function(Layer, "forward", typed, match_level="loose") is False
    reasons = ["the type of 'x'", "no such attribute", "match_level must be"]
    assert all(r in m for r, m in zip(reasons, caplog.messages, strict=True))
    assert {record.pathname for record in caplog.records} == {__file__}
    assert Layer().forward(0) == "original"
    assert up.patch_function(Layer, "forward", typed, match_level="relaxed") is True
    assert up.patch_function(Layer, "forward", singular, force=True) is True
    assert Layer().forward(0) == "singular"


def test_can_safely_patch_gives_the_verdict_and_its_reason(Layer):
    assert up.can_safely_patch(Layer.forward, typed, "relaxed") == (True, "")
    ok, reason = up.can_safely_patch(Layer.forward, typed)
    assert ok is False and "the type of 'x'" in reason


def test_the_variant_with_the_right_cache_name_is_used(Layer):
    assert not up.patch_function_past_key_values(Layer, "forward", singular)
    variants = [singular, typed]
    assert up.patch_function_past_key_values(Layer, "forward", variants, match_level="relaxed")
    assert Layer.forward is typed


def test_patch_multiple_rolls_back_unless_told_to_go_on(Layer):
    before = dict(vars(Layer))
    triples = [(Layer, "_private_name_", anything), (Layer, "forward", singular)]
    keys = "Layer._private_name_", "Layer.forward"
    assert up.patch_multiple(iter(triples)) == dict.fromkeys(keys, False)
    assert vars(Layer) == before
    assert up.patch_multiple(triples, fail_fast=False) == {keys[0]: True, keys[1]: False}
    assert up.list_stored_originals(Layer) == ["_private_name_"]
    assert up.restore_multiple(t[:2] for t in triples) == {keys[0]: True, keys[1]: False}
    assert vars(Layer) == before


def test_restore_goes_back_to_the_true_original_however_often_patched(Layer):
    before = dict(vars(Layer))
    up.patch_function(Layer, "forward", anything)
    up.patch(Layer, "forward", typed)
    up.patch_function(Layer, "forward", anything)
    assert up.restore_original(Layer, "forward") is True
    assert vars(Layer) == before and up.list_stored_originals(Layer) == []
    assert up.restore_original(Layer, "forward") is False


def test_an_original_that_was_not_stored_is_not_restored(Layer):
    assert up.patch_function(Layer, "forward", anything, store_original=False)
    assert up.list_stored_originals(Layer) == [] and not up.restore_original(Layer, "forward")
    assert up.active_patches()[-1].replacement is Layer.forward is anything


def test_a_signature_is_described_and_its_removed_names_found():
    def old(z, a: List[int], *args, use_cache=True): ...  # noqa: UP006

    described = up.get_function_fingerprint(old)
    assert described[1] == {
        "name": "a",
        "kind": inspect.Parameter.POSITIONAL_OR_KEYWORD,
        "is_required": True,
        "annotation": up.canonicalize_annotation(list[int]),
    }
    newer = up.get_function_fingerprint(lambda a, *args, new=0: 0)
    assert up.removed_flags(described, newer) == ["use_cache", "z"]


def test_raise_error_only_logs(caplog):
    up.raise_error("Layer.forward", KeyError("gone"))
    up.raise_error("Layer.forward")
    failed = "patching Layer.forward failed"
    assert caplog.messages == [f"{failed}: KeyError: 'gone'", failed]


def test_patch_multiple_rolls_back_when_it_is_interrupted(modules):
    load = modules(lib="def f(): return 'old'", slow="raise KeyboardInterrupt")
    with pytest.raises(KeyboardInterrupt):
        up.patch_multiple([("lib", "f", lambda: "new"), ("slow", "f", lambda: "new")])
    assert load("lib").f() == "old"

"""The reasons that `explain` gives."""

import textwrap
import zlib

import pytest

from underlay_diskcache import memoize
from underlay_diskcache._keys import keyer
from underlay_diskcache._memoize.manifest import decode
from underlay_patching import patch

SOURCE = """
    import sys
    from underlay_diskcache import memoize

    LIMITS = {"words": 10, "lines": 20}

    class Model:
        bias = 30
        def run(self):
            return 60

    model = Model()
    model.layers = [{"size": 40}, {"size": 50}]

    def clean(text, width=70):
        return text[:80]

    @memoize(version=90)
    def embed(model, text):
        return clean(text), LIMITS["words"], model.run() + 100
"""


@pytest.mark.parametrize(
    ("number", "reason"),
    [
        ("10,", "global `LIMITS['words']` changed from 10 to 910"),
        ("30", "attribute `Model.bias` changed from 30 to 930"),
        ("50", "`model.layers[1]['size']` changed from 50 to 950"),
        ("60", "method `Model.run` changed"),
        ("70", "default `clean(width)` changed from 70 to 970"),
        ("80", "helper `clean` changed"),
        ("90", "the version= of `embed` changed from 90 to 990"),
        ("100", "the code of `embed` changed"),
    ],
)
def test_the_reason_is_the_one_thing_that_changed(load, number, reason):
    mine = load("mine", SOURCE)
    assert mine.embed.explain(mine.model, "a").reasons == ["no call of `embed` is in the cache"]
    mine.embed(mine.model, "a"), mine.embed(mine.model, "b")
    assert str(mine.embed.explain(mine.model, "a")) == "hit"
    mine = load("mine", SOURCE.replace(number, f"9{number}"))
    explanation = mine.embed.explain(mine.model, "a")
    assert (explanation.hit, explanation.reasons) == (False, [reason])


def test_what_an_edited_helper_newly_reads_is_no_further_reason(load):
    mine = load("mine", SOURCE)
    mine.embed(mine.model, "a")
    mine = load("mine", SOURCE.replace("text[:80]", "text[:sys.maxsize]"))
    assert mine.embed.explain(mine.model, "a").reasons == ["helper `clean` changed"]


def test_many_changes_are_summed_up():
    total = memoize(lambda table: 0)
    total(dict.fromkeys(range(50), 0))
    reasons = total.explain(dict.fromkeys(range(50), 1)).reasons
    assert reasons[3:] == ["`table[3]` changed from 0 to 1", "46 more parts of `table` changed"]


def test_a_patch_is_named_when_it_comes_and_when_it_goes():
    dump = memoize(lambda: textwrap.fill("a"))
    dump()
    with patch(textwrap.TextWrapper, "fill", lambda self, text: "patched"):
        assert dump.explain().reasons == ["the patch to `textwrap.TextWrapper.fill` is new"]
        dump.clear()
        assert dump() == "patched"
    assert dump.explain().reasons == ["the patch to `textwrap.TextWrapper.fill` was undone"]


def test_another_minor_version_of_python_misses(monkeypatch):
    memoize(abs)(1)
    ours = keyer.PYTHON
    for module in ("keyer", "dependencies"):
        monkeypatch.setattr(f"underlay_diskcache._keys.{module}.PYTHON", "cpython 3.99")
    assert memoize(abs).explain(1).reasons == [
        f"library `Python` changed from {ours} to cpython 3.99"
    ]


def test_a_manifest_holds_no_value(cache):
    ask = memoize(lambda options: 0)
    ask({"token": "hunter2"})
    (stored,) = cache._store.manifests(ask.cache_info().function, 9)
    assert "token" in str(decode(stored)) and "hunter2" not in str(decode(stored))


@pytest.mark.parametrize("text", [b"[]", b'{"a": 1}', b'{"a": ["b", []]}', b"[" * 99_999, b"\xff"])
def test_a_damaged_manifest_is_passed_over(text):
    assert decode(b"\x01" + zlib.compress(text)) is None
    assert decode(b"\x01" + text) is None

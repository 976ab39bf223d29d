import dataclasses

import pytest

from tests.support import run_code
from underlay_diskcache._cache.plain_keys import key_digest

KEYS = [
    1, 1.0, True, "1", b"1", None, "", (), [], {}, set(), -1, 2**20_000, "\ud800", (1,), [1], {1},
    ("a", "b"), ("ab",), (("a",), "b"), {"a": "b"}, {"b": "a"}, [("a", "b")],
]  # fmt: skip


def test_different_keys_have_different_entries(cache):
    for number, key in enumerate(KEYS):
        cache[key] = number
    assert [cache[key] for key in KEYS] == list(range(len(KEYS)))


def test_order_and_hash_seed_do_not_matter():
    code = """
        from underlay_diskcache._cache.plain_keys import key_digest
        print(key_digest({"b": {"x", "y", "z"}, "a": 1}).hex())
    """
    digests = {run_code(code, env={"PYTHONHASHSEED": seed}).stdout.strip() for seed in (1, 2)}
    assert digests == {key_digest({"a": 1, "b": frozenset("zyx")}).hex()}


@dataclasses.dataclass
class Query:
    text: str


def test_an_object_is_keyed_as_memoize_keys_it(cache):
    cache["query", Query("a")] = 1
    assert (cache.get(("query", Query("a"))), cache.get(("query", Query("b")))) == (1, None)


def test_what_cannot_be_keyed_is_refused(cache):
    with pytest.raises(TypeError, match="generator"):
        cache.get(n for n in [])
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contain itself"):
        cache.get(loop)

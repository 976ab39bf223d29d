"""Rows that earlier releases stored, which every later one must find.

Never regenerate a fixture. `python -m tests.diskcache.each.test_fixtures FOLDER` writes one with
the installed release: a cache, its remote, and the digests of its items.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from underlay_diskcache import Cache

FIXTURES = Path(__file__).parent.parent / "fixtures"
SECRET = "the fixture's secret, which guards nothing"
SOURCE = "def rows(items, kind, make):\n    return make(items)\n"
ITEMS = [1, "two", (3, 3.0), b"four"]


def sizes(items):
    return [len(str(item)) for item in items]


def tensors(items):
    torch = pytest.importorskip("torch")
    return torch.tensor(sizes(items), dtype=torch.bfloat16)[:, None].expand(-1, 3)


KINDS = {
    "list": lambda items: [[item] if item == 1 else item for item in items],
    "floats": lambda items: np.outer(sizes(items), [1, 2]).astype("float32"),
    "numbers": lambda items: np.array(sizes(items)),
    "texts": lambda items: np.array(list(map(str, items))),
    "tensors": tensors,
    "errors": lambda items: [OSError() if item == 1 else 0 for item in items],
}


def memoized(cache):
    exec(SOURCE, namespace := {"__name__": "fixture"})
    return cache.memoize(namespace["rows"], each="items", ignore="make", batch_size=3)


@pytest.mark.parametrize("tier", ["cache", "remote"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fixture", ["rows-v1", "packs-v1"])
def test_stored_rows_hit(fixture, kind, tier, tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERLAY_CACHE_SECRET", SECRET)
    shutil.copytree(FIXTURES / fixture / tier, tmp_path / tier)
    asked, expected = [], KINDS[kind](ITEMS[::-1])

    def make(items):
        asked.extend(items)
        return KINDS[kind](items)

    with Cache(tmp_path / "cache", remote=tmp_path / "remote") as cache:
        rows = memoized(cache)
        if sys.version_info[:2] != (3, 11):  # A key holds Python's version, and its bytecode.
            as_written = bytes.fromhex(json.loads((FIXTURES / "row-keys.json").read_text())[kind])
            keyer = type(rows._keyer)
            monkeypatch.setattr(keyer, "key", with_digest(keyer.key, as_written))
        assert repr(rows(ITEMS[::-1], kind, make)) == repr(expected)
        assert asked == ([1] if kind == "errors" else [])
        assert ("earlier release" in rows.explain(ITEMS, kind, make).note) == (fixture == "rows-v1")
        assert rows.forget(["two"], kind, make)
        assert [rows.explain([item], kind, make).hit for item in ITEMS[1:]] == [False, True, True]


def with_digest(make_key, digest):
    def key(*args):
        made = make_key(*args)
        made.digest = digest
        return made

    return key


def test_an_index_of_the_first_release_can_be_read_without_changing_it(tmp_path):
    shutil.copytree(FIXTURES / "rows-v1" / "cache", tmp_path, dirs_exist_ok=True)
    before = (tmp_path / "underlay-v1" / "index.sqlite").read_bytes()
    with Cache(tmp_path, readonly=True) as cache:
        assert len(cache) == len(KINDS) * len(ITEMS)
        assert memoized(cache)([7], "list", list) == [7]
    assert (tmp_path / "underlay-v1" / "index.sqlite").read_bytes() == before


if __name__ == "__main__":
    os.environ["UNDERLAY_CACHE_SECRET"] = SECRET
    with Cache(Path(sys.argv[1], "cache"), remote=Path(sys.argv[1], "remote")) as cache:
        rows = memoized(cache)
        for kind, make in KINDS.items():
            rows(ITEMS, kind, make)
    keys = {kind: rows._keyer.key(([], kind, None), {}).digest.hex() for kind in KINDS}
    Path(sys.argv[1], "..", "row-keys.json").write_text(json.dumps(keys, indent=2) + "\n")

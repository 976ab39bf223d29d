"""`ignore=` with paths, `inputs=False`, and what `explain` tells."""

import os
from pathlib import Path

import pytest

from underlay_diskcache import Cache, memoize
from underlay_diskcache._inputs import Record, files, index

from .conftest import computes, get, put


@pytest.mark.parametrize(
    ("pattern", "is_ignored"),
    [
        ("logs/[old]/a.txt", True), ("logs", True), ("logs/*", True), ("logs/**/*.txt", True),
        ("*.txt", True), ("**/a.txt", True), ("l?gs/*/[ab].txt", True), ("./logs/../logs", True),
        ("log", False), ("a.txt", False), ("logs/*.txt", False), ("*.csv", False), ("/logs", False),
    ],
)  # fmt: skip
@pytest.mark.parametrize("spell", [str, os.path.abspath])
def test_ignore_takes_paths_with_globs(pattern, is_ignored, spell):
    put("logs/[old]/a.txt", "1")
    read = memoize(lambda: get(spell("logs/[old]/a")), ignore=Path(pattern))
    read()
    put("logs/[old]/a.txt", "2")
    assert computes(read) != is_ignored


def test_inputs_false_records_nothing_and_shares_no_entry_with_the_default():
    put("a.txt", "1")
    blind = memoize(get, inputs=False)
    blind("a")
    put("a.txt", "2")
    assert blind("a") == "1" and memoize(get)("a") == "2"


def test_explain_names_what_changed_and_lists_the_inputs(monkeypatch):
    put("prompt.txt"), put("shots/1.txt")
    ask = memoize(
        lambda: (get("prompt"), os.listdir("shots"), os.path.exists("extra"), os.getenv("M"))
    )
    ask()
    assert ask.explain().inputs == [
        "file `prompt.txt`", "folder `shots`", "missing file `extra`", "environment variable `M`",
    ]  # fmt: skip
    put("prompt.txt", "edited")
    assert str(ask.explain()).startswith("miss: file `prompt.txt` changed")
    os.remove("prompt.txt"), put("shots/2.txt"), put("extra"), monkeypatch.setenv("M", "1")
    assert ask.explain().reasons == [
        "file `prompt.txt` is gone",
        "folder `shots` changed",
        "file `extra` has appeared",
        "environment variable `M` is now set",
    ]


def test_records_travel_through_a_shared_tier(tmp_path_factory):
    place = tmp_path_factory.mktemp("nodes")

    def on(node, text):
        put(f"{place}/{node}/a.txt", text)
        os.chdir(place / node)
        files._hashes.clear(), index._parsed.clear(), index.recent.clear()
        with Cache(place / f"{node}-cache", remote=place / "shared") as cache:
            read = cache.memoize(get)
            hit = read.explain("a").hit
            assert read("a") == text
            return hit

    assert [on("a", "1"), on("b", "2"), on("c", "1"), on("a", "2")] == [False, False, True, True]


def test_forget_deletes_the_results_for_every_version():
    read = memoize(get)
    for text in "12":
        put("a.txt", text), read("a")
    assert read.forget("a") and computes(read, "a")
    put("a.txt", "1")
    assert computes(read, "a")


@pytest.mark.parametrize(
    "stored",
    [b"", b"\x02[[],[],true]", b"\x01[", b'\x01[[["file"]],[],true]', b"\x01[[[1,2,3]],[],1]"],
)  # fmt: skip
def test_a_damaged_record_or_a_later_version_is_no_record(stored):
    assert Record.parse(stored) is None

import json

import pytest

from tests.support import run_python, write
from underlay import Cache, diskcache_put, set_default_cache

from .terminal import needs_terminal, on_terminal

PROGRAM = """
import time
from underlay import memoize

@memoize
def slow(n):
    time.sleep(0.05)
    return n

@memoize
def large():
    return bytes(3_000_000)

large(), slow(1), slow(1), slow(1), slow(2)
"""


@pytest.fixture
def cache(tmp_path):
    run_python(write(tmp_path / "job.py", PROGRAM), env={"UNDERLAY_CACHE_DIR": tmp_path / "cache"})
    with Cache(tmp_path / "cache") as cache:
        yield cache


def test_stats_show_the_time_that_another_process_saved(underlay, cache):
    stats = json.loads(underlay("cache", "stats", "--json").stdout)
    large, slow = stats["functions"]
    assert (slow["function"], slow["entries"], slow["hit_rate"]) == ("__main__.slow", 2, 0.5)
    assert slow["seconds_saved"] >= 0.1 and large["size"] > 3_000_000 and stats["entries"] == 3
    heading, _, row, total = underlay("cache", "stats").stdout.splitlines()
    assert heading.endswith("time saved") and " 50% " in row and "3.0 MB" in total


def test_looking_at_a_missing_cache_creates_nothing(underlay, mistake, tmp_path):
    assert json.loads(underlay("cache", "list", "--json").stdout) == []
    assert underlay("cache", "stats").stdout.splitlines()[-1].startswith("total")
    assert "typo" in mistake("cache", "stats", "--dir", "typo")
    assert list(tmp_path.iterdir()) == []


def test_dir_may_stand_before_or_after_the_command(underlay, tmp_path):
    Cache(tmp_path / "other")["key"] = 1
    for args in ["--dir", "other", "list"], ["list", "--dir", "other"]:
        assert "(Cache.set)" in underlay("cache", *args).stdout


def test_list_sorts_filters_and_limits(underlay, cache):
    def functions(*args):
        return [
            row["function"] for row in json.loads(underlay("cache", "list", "--json", *args).stdout)
        ]

    assert functions() == ["__main__.slow", "__main__.slow", "__main__.large"]
    assert functions("--sort", "size", "--limit", "1") == ["__main__.large"]
    assert functions("slow") == ["__main__.slow"] * 2


def test_prune_removes_by_age_and_size_and_assumes_no_limit(underlay, cache):
    small = {"UNDERLAY_CACHE_SIZE_LIMIT": "1kB"}
    assert (
        "Removed 0 entries" in underlay("cache", "prune", "--older-than", "30d", env=small).stdout
    )
    assert "Removed 1 entry; kept 2 entries" in underlay("cache", "prune", "--size", "1MB").stdout
    assert len(cache) == 2


def test_prune_reaches_the_remote(underlay, tmp_path):
    url = (tmp_path / "shared").as_uri()
    with Cache(tmp_path / "cache", remote=url) as cache:
        cache["key"] = 1
    result = underlay(
        "cache", "prune", "--remote", "--size", "0", env={"UNDERLAY_CACHE_REMOTE": url}
    )
    assert result.stdout == "Removed 1 entry from the remote\n"
    assert "key" not in Cache(tmp_path / "other", remote=url) and "key" in cache


def test_mistakes_remove_nothing(underlay, mistake, cache):
    assert "5GB" in mistake("cache", "prune", "--size", "5")
    assert "30d" in mistake("cache", "prune", "--older-than", "30")
    assert "'lots'" in mistake("cache", "prune", "--size", "lots")
    assert "UNDERLAY_CACHE_REMOTE" in mistake("cache", "prune", "--remote", "--size", "0")
    assert "'slwo'" in mistake("cache", "clear", "slwo", "--yes")
    assert "pass --yes" in underlay("cache", "clear", status=2).stderr
    assert "Nothing was removed" in underlay("cache", "clear", input="n\n").stderr
    assert len(cache) == 3


def test_clear_takes_one_function_or_all(underlay, cache):
    assert underlay("cache", "clear", "slow", "--yes").stdout == "Removed 2 entries\n"
    assert [entry.function for entry in cache.entries()] == ["__main__.large"]
    assert "Removed 1 entry" in underlay("cache", "clear", input="y\n").stdout
    assert len(cache) == 0


def test_verify_finds_damage_once(underlay, cache):
    largest = max(cache.directory.rglob("*"), key=lambda path: path.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[2_000_000] ^= 1
    largest.write_bytes(data)
    assert "__main__.large" in underlay("cache", "verify", status=1).stdout
    assert underlay("cache", "verify").stdout == "2 entries sound; 0 damaged and removed\n"


@needs_terminal
def test_a_terminal_gets_colour_unless_refused_and_names_stay_text(tmp_path):
    set_default_cache(Cache(tmp_path))
    try:
        diskcache_put("[red]x\x1b[2J", "key", 1)
    finally:
        set_default_cache(None)
    for no_color in "", "1":
        env = {"NO_COLOR": no_color}
        status, screen = on_terminal("cache", "stats", "--dir", ".", cwd=tmp_path, env=env)
        assert status == 0 and r"[red]x\x1b[2J" in screen
        assert ("\x1b[" in screen) == (not no_color)
    assert "Verifying" in on_terminal("cache", "verify", "--dir", ".", cwd=tmp_path)[1]


def test_show_gives_one_entry_by_the_start_of_its_key(underlay, mistake, cache):
    newest = cache.entries()[0]
    shown = underlay("cache", "show", newest.digest[:10].upper()).stdout
    assert "__main__.slow" in shown and "job.py" in shown and "arguments  n=2" in shown
    assert json.loads(underlay("cache", "show", newest.key, "--json").stdout)["arguments"] == "n=2"
    assert (
        "__main__.slow (job.py)" in (listed := underlay("cache", "list").stdout) and "n=2" in listed
    )
    assert "`underlay cache list` shows keys" in mistake("cache", "show", "not a key")
    for number in range(17):
        cache[number] = number
    starts = [entry.digest[0] for entry in cache.entries()]
    assert "give more of it" in mistake("cache", "show", max(starts, key=starts.count))

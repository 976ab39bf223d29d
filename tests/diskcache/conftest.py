"""Caches of a test's own."""

import pytest

from underlay_diskcache import Cache, set_default_cache


@pytest.fixture
def cache(tmp_path):
    with Cache(tmp_path / "cache") as cache:
        yield cache


@pytest.fixture
def default(cache):
    """`cache`, as the default cache for the length of the test."""
    previous = set_default_cache(cache)
    yield cache
    set_default_cache(previous)

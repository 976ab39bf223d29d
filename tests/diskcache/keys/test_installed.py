"""Memoized functions in a package that is installed, as it is on a cluster."""

import pytest

from tests.support import write
from underlay_diskcache import memoize

SOURCE = """
from underlay_diskcache import memoize

SCALE = 2

def helper(x):
    return x * SCALE

class Item:
    def size(self):
        return SCALE

@memoize
def scaled(x):
    return helper(x)

@memoize
def imported(x):
    import shipped
    return shipped.helper(x)

@memoize
def sized(item):
    return item.size()
"""


@pytest.fixture
def shipped(load, tmp_path):
    write(tmp_path / "shipped-1.dist-info" / "METADATA", "Name: shipped\nVersion: 1\n")
    return load("shipped", SOURCE)


def test_an_installed_package_that_memoizes_is_walked_like_any_other_code(shipped):
    @memoize
    def outer():
        return shipped.helper(0) + shipped.scaled(1)

    for shipped.SCALE in (2, 3):
        results = shipped.scaled(1), shipped.imported(1), shipped.sized(shipped.Item()), outer()
        assert results == (shipped.SCALE,) * 4
    assert shipped.scaled.explain(1).hit


def test_a_librarys_function_that_the_user_memoizes_counts_by_version(shipped):
    helper = memoize(shipped.helper)
    before = helper.key(1)
    shipped.SCALE = (number for number in ())  # A walk could not key this.
    assert helper.key(1) == before

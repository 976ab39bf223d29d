import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from underlay_diskcache import (
    caching_disabled,
    db_connection,
    diskcache_clear,
    diskcache_get,
    diskcache_put,
    set_default_cache,
)

from .support import as_stranger

pytestmark = pytest.mark.usefixtures("default")


def test_put_returns_its_value_and_get_finds_it_by_a_dict_in_any_order():
    value = [1, 2]
    assert diskcache_put("table", {"a": 1, "b": "x"}, value) is value
    assert diskcache_get("table", {"b": "x", "a": 1}) == value
    assert diskcache_get("table", {"a": 1}) is None
    assert diskcache_get("other", {"a": 1, "b": "x"}) is None


def test_a_string_and_an_int_are_different_keys_and_no_key_of_the_cache(cache):
    diskcache_put("table", 4, "int")
    diskcache_put("table", "4", "str")
    assert (diskcache_get("table", 4), diskcache_get("table", "4")) == ("int", "str")
    assert ("table", {"key": 4}) not in cache


@pytest.mark.parametrize(
    "table", ["", "a'; DROP TABLE entries; --", "\0", "\ud800", "é" * 70_000], ids=range(5)
)
def test_a_table_is_any_text(cache, table):
    diskcache_put(table, "key", 1)
    assert diskcache_get(table, "key") == 1
    assert [(stats.entries, stats.hits) for stats in cache.stats().functions] == [(1, 1)]


def test_prepickled_bytes_come_back_as_the_object_and_only_to_their_writer(cache):
    pickled = pickle.dumps(Fraction(1, 3))
    assert diskcache_put("table", "key", pickled, prepickled=True) is pickled
    assert diskcache_get("table", "key") == Fraction(1, 3)
    set_default_cache(as_stranger(cache))
    assert diskcache_get("table", "key") is None
    with pytest.raises(TypeError, match="pickled bytes, not int"):
        diskcache_put("table", "key", 5, prepickled=True)


def test_clear_and_disable():
    diskcache_put("table", "key", 1)
    with caching_disabled():
        assert (diskcache_put("table", "key", 2), diskcache_get("table", "key")) == (2, None)
    assert diskcache_get("table", "key") == 1
    diskcache_clear()
    assert diskcache_get("table", "key") is None


def test_each_thread_has_its_own_connection(cache):
    diskcache_put("table", "key", 1)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(db_connection).result() is not db_connection()
    assert db_connection() is db_connection()
    db_connection().close()
    assert db_connection().execute("SELECT count(*) FROM entries").fetchall() == [(1,)]
    cache.close()
    assert db_connection().execute("SELECT count(*) FROM entries").fetchall() == [(1,)]


def test_a_table_of_the_users_own_does_not_cost_the_cache(cache):
    diskcache_put("table", "key", 1)
    db_connection().execute("CREATE TABLE notes (text); ANALYZE")
    cache.close()
    assert diskcache_get("table", "key") == 1

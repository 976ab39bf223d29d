"""Pickles of public objects that version 0.1 wrote. Never regenerate their file."""

import pickle
from pathlib import Path

import underlay_diskcache
from tests.support import run_code

FILE = Path(__file__).parent.parent / "fixtures" / "objects-v1.pickle"


def test_they_load_in_a_process_that_has_imported_nothing(tmp_path):
    source = f"import pickle; print(pickle.load(open({str(FILE)!r}, 'rb'))['memoized'](1, 2))"
    assert run_code(source, env={"UNDERLAY_CACHE_DIR": tmp_path}).stdout == "3\n"


def test_they_have_all_that_was_added_since():
    old = pickle.loads(FILE.read_bytes())
    assert all(each is getattr(underlay_diskcache, each.__name__) for each in old["functions"])
    assert old["entry"] == underlay_diskcache.CacheEntry("ab", "m.f", 1, 2.0, 3.0, None)
    assert (old["explanation"].inputs, str(old["explanation"])) == ([], "miss: why")
    assert "m.f" in old["stats"]._repr_html_() and old["usage"].script is None
    assert [str(error)[-3:] for error in old["errors"]] == ["ull", "why", "ost"]
    assert old["cache"].size_limit == 1000
    assert [old["memoized"](1, 2), old["memoized"](1, 5)] == [3, 3]  # It still ignores `b`.

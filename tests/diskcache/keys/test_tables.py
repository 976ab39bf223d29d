"""What pandas, polars and xarray hold outside a table's values."""

import pytest

from underlay_diskcache import memoize

ACCESSOR = """
import {library}

@{library}.{register}("scaled")
class Scaled:
    def __init__(self, table):
        self.table = table
    def first(self):
        return {first}

def first(table):
    return (table([1]) if isinstance(table, type) else table).scaled.first()
"""


@pytest.mark.filterwarnings("ignore:.*(registration of accessor|Overriding existing)")
@pytest.mark.parametrize(
    ("library", "register", "kind"),
    [
        ("pandas", "api.extensions.register_series_accessor", "Series"),
        ("polars", "api.register_series_namespace", "Series"),
        ("xarray", "register_dataarray_accessor", "DataArray"),
    ],
)
def test_the_code_of_a_registered_accessor_counts(load, library, register, kind):
    table = getattr(pytest.importorskip(library), kind)
    try:
        for first in (2, 3):
            module = load("program", ACCESSOR.format(**locals()))
            # xarray keeps an accessor on its array, as state of the user's.
            make = (lambda: table) if library == "xarray" else (lambda: table([1]))
            assert memoize(module.first)(make()) == first
            assert memoize(module.first).explain(make()).hit
    finally:
        del table.scaled
        getattr(table, "_accessors", set()).discard("scaled")


def test_a_compiled_object_that_shows_no_state_has_no_key():
    polars = pytest.importorskip("polars")
    with pytest.raises(TypeError, match="state cannot be read"):
        memoize(lambda groups: 0)(polars.LazyFrame({"a": [1]}).group_by("a"))


@pytest.mark.parametrize("shares_columns", [False, True])
def test_a_frame_comes_back_with_the_attributes_that_it_was_given(shares_columns):
    pandas = pytest.importorskip("pandas")

    @memoize
    def load():
        frame = pandas.DataFrame({"a": [1.0]})
        frame["b"] = frame["a"] if shares_columns else 1.0
        frame.name = "train"
        return frame

    assert load().equals(load()) and load.explain().hit
    assert load().name == "train"

"""Each case of the key table: a program is run, edited on disk, and run in a second process."""

import functools
import importlib.util

import pytest

from tools.bench import key_table

NEEDS = {
    "code": [],
    "libraries": [],
    "values": [],
    "arrays": ["numpy", "pyarrow"],
    "frames": ["pandas", "sklearn"],
    "models": ["torch", "transformers"],
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    @functools.cache
    def of(table):
        cases = key_table.load(table)
        found = key_table.run(cases, ["underlay"], tmp_path_factory.mktemp(table))
        return dict(zip(cases, found["underlay"], strict=True))

    return of


@pytest.mark.parametrize(
    ("table", "case"),
    [
        pytest.param(table, case, id=f"{case.group}: {case.expected}: {case.name}")
        for table in NEEDS
        for case in key_table.load(table)
    ],
)
def test_an_edit_recomputes_exactly_when_it_can_change_the_result(outcomes, table, case):
    for name in NEEDS[table]:
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"needs {name}")
    assert outcomes(table)[case] == case.expected

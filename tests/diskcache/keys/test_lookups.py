"""Code that is found by a name in text is followed as an import is."""

import sys

import pytest

from tests.support import run_code, write

pytestmark = pytest.mark.filterwarnings("error")

PROGRAM = """
import pkgutil, pydoc
from underlay_diskcache import memoize
from underlay_helpers import fromimport

@memoize
def f(name="plugin.run"):
    return {}()
"""


@pytest.mark.parametrize(
    "lookup",
    [
        'pkgutil.resolve_name("plugin:run")',
        'pkgutil.resolve_name("plugin.run")',
        'pydoc.locate("plugin.run")',
        'fromimport("plugin", "run")',
    ],
)
def test_a_literal_name_is_followed(load, lookup):
    program = load("program", PROGRAM.format(lookup))
    for number in (1, 22):
        load("plugin", f"SIZE = {number}\ndef run(): return SIZE")
        assert program.f() == number and program.f.explain().hit


@pytest.mark.parametrize(
    "lookup",
    [
        "pkgutil.resolve_name(name)",
        "fromimport(*name.split('.'))",
        "hydra.utils.instantiate({'_target_': name, '_partial_': True})",
    ],
)
def test_any_other_name_is_recorded_or_else_runs_uncached(load, lookup, recwarn):
    program = load("program", PROGRAM.format(lookup))
    if lookup.startswith("hydra"):
        program.hydra = pytest.importorskip("hydra")
        recwarn.clear()
    for number in (1, 22):
        load("plugin", f"def run(): return {number}")
        assert program.f() == number
    is_recorded = sys.version_info >= (3, 12)
    assert program.f.explain().hit == is_recorded
    assert ["picks a module" in str(each.message) for each in recwarn] == [True] * (not is_recorded)


def test_a_lookup_that_the_function_imports_itself_gives_no_stale_hit(tmp_path):
    pytest.importorskip("hydra")
    program = """
        import plugin
        from underlay_diskcache import memoize

        @memoize
        def f(name):
            from hydra.utils import instantiate
            return instantiate({"_target_": name})

        print(f("plugin.run"))
    """
    env = {"UNDERLAY_CACHE_DIR": tmp_path / "cache", "PYTHONDONTWRITEBYTECODE": 1}
    for number in (1, 22):
        write(tmp_path / "plugin.py", f"def run(): return {number}")
        assert run_code(program, cwd=tmp_path, env=env).stdout == f"{number}\n"
